#include "base/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <random>

#include "base/error.h"
#include "base/text.h"

namespace kiln {
namespace {

bool ReadAll(int fd, const std::function<void(std::string_view)>& consume) {
  std::array<char, 1 << 16> buffer;
  for (;;) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count == 0) return true;
    if (count > 0) {
      consume({buffer.data(), static_cast<std::size_t>(count)});
    } else if (errno != EINTR) {
      return false;
    }
  }
}

bool WriteNewFile(const fs::path& path, std::string_view bytes, bool executable) {
  const int fd =
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, executable ? 0777 : 0666);
  if (fd < 0) return false;
  const bool written = WriteAll(fd, bytes);
  return close(fd) == 0 && written;  // NFS reports a full disk only on close.
}

}  // namespace

Fd::~Fd() {
  const int saved = errno;
  if (fd_ >= 0) close(fd_);
  errno = saved;
}

std::optional<std::string> TryReadFile(const fs::path& path) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!fd || fstat(fd.get(), &status) != 0) return std::nullopt;
  std::string bytes;
  if (S_ISREG(status.st_mode)) bytes.reserve(status.st_size);
  if (!ReadAll(fd.get(), [&](std::string_view chunk) { bytes += chunk; })) return std::nullopt;
  return bytes;
}

std::string ReadFile(const fs::path& path) {
  std::optional<std::string> bytes = TryReadFile(path);
  if (!bytes) ThrowSystemError("cannot read " + path.string());
  return std::move(*bytes);
}

void ReadInChunks(const fs::path& path, const std::function<void(std::string_view)>& consume) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd || !ReadAll(fd.get(), consume)) ThrowSystemError("cannot read " + path.string());
}

std::string ReadTextFile(const fs::path& path, std::uint64_t limit, const std::string& shown) {
  std::error_code error;
  if (const std::uintmax_t size = fs::file_size(path, error); !error && size > limit) {
    throw InputError(
        (shown.empty() ? path.string() : shown) + " is larger than " + FormatSize(limit),
        "check that it is the right file");
  }
  const std::string bytes = ReadFile(path);
  return ReplaceAll(std::string_view(bytes).substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0),
                    "\r\n", "\n");
}

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

void WriteFile(const fs::path& path, std::string_view bytes, bool executable) {
  MakeDirectories(path.parent_path());
  if (!WriteNewFile(path, bytes, executable)) ThrowSystemError("cannot write " + path.string());
}

void WriteFileAtomically(const fs::path& path, std::string_view bytes, bool executable) {
  MakeDirectories(path.parent_path());
  std::random_device random;
  const fs::path partial =
      path.parent_path() / fmt::format(".partial-{:x}{:x}", random(), random());
  if (WriteNewFile(partial, bytes, executable) && rename(partial.c_str(), path.c_str()) == 0)
    return;
  const int cause = errno;
  unlink(partial.c_str());
  errno = cause;
  ThrowSystemError("cannot write " + path.string());
}

void MakeDirectories(const fs::path& path) {
  std::error_code error;
  if (!path.empty()) fs::create_directories(path, error);
  if (!error) return;
  errno = error.value();
  ThrowSystemError("cannot create the folder " + path.string());
}

void RemoveTree(const fs::path& path) noexcept {
  std::error_code error;
  fs::remove_all(path, error);
  if (!error || !fs::is_directory(fs::symlink_status(path, error))) return;
  fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, error);
  for (fs::directory_iterator at(path, error), end; !error && at != end; at.increment(error)) {
    RemoveTree(at->path());
  }
  fs::remove(path, error);
}

std::vector<fs::path> ListFolder(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    entries.push_back(at->path());
  }
  std::ranges::sort(entries);
  return entries;
}

std::vector<fs::path> ListFiles(const fs::path& root) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator at(root, error), end; !error && at != end;
       at.increment(error)) {
    if (at->is_symlink() || !at->is_directory()) {
      files.push_back(at->path().lexically_relative(root));
    }
  }
  if (error) {
    errno = error.value();
    ThrowSystemError("cannot list " + root.string());
  }
  std::ranges::sort(files);
  return files;
}

fs::path Absolute(const fs::path& path, const fs::path& base) {
  const fs::path whole =
      path.is_absolute() ? path : (base.empty() ? fs::current_path() : base) / path;
  const fs::path normal = whole.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

bool IsWithin(const fs::path& path, const fs::path& root) {
  std::string_view prefix = root.native();
  if (prefix.empty()) return false;
  if (prefix.ends_with('/')) prefix.remove_suffix(1);
  const std::string& name = path.native();
  return name.starts_with(prefix) && (name.size() == prefix.size() || name[prefix.size()] == '/');
}

TempDir::TempDir(const fs::path& parent, std::string_view prefix) {
  const fs::path folder = Absolute(parent.empty() ? fs::temp_directory_path() : parent);
  MakeDirectories(folder);
  std::string name = folder / (std::string(prefix) + "XXXXXX");
  if (mkdtemp(name.data()) == nullptr) ThrowSystemError("cannot write in " + folder.string());
  path_ = name;
}

TempDir::~TempDir() {
  if (!path_.empty()) RemoveTree(path_);
}

}  // namespace kiln
