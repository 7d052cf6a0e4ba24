#include "package/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "base/text.h"
#include "binary/reader.h"
#include "package/zip.h"

namespace kiln::package {
namespace {

// Symbolic links are made after everything else, so no member is ever written through one.
class Extraction {
 public:
  Extraction(std::string archive, fs::path root)
      : archive_(std::move(archive)), root_(std::move(root)) {}

  void FromZip(std::string_view bytes, const ArchiveLimits& limits);
  void FromTar(std::string_view bytes, const ArchiveLimits& limits);
  void MakeLinks() const;

 private:
  void AddTarMember(archive* tar, archive_entry* entry);
  void CopyTarData(archive* tar, archive_entry* entry, const fs::path& path) const;
  [[noreturn]] void FailTar(archive* tar) const;
  [[noreturn]] void RefuseLink(const std::string& name, std::string_view problem) const;

  std::string archive_;
  fs::path root_;
  std::map<std::string, std::string> links_;
};

// libarchive gives names in the locale's encoding or in UTF-8, and either may be null.
std::string TarText(const char* native, const char* utf8) {
  return native != nullptr ? native : utf8 != nullptr ? utf8 : "";
}

void Extraction::FromZip(std::string_view bytes, const ArchiveLimits& limits) {
  std::vector<ZipEntry> files;
  for (ZipEntry& entry : ReadZip(bytes, archive_, limits)) {
    if (S_ISDIR(entry.mode)) {
      MakeDirectories(root_ / entry.name);
    } else if (S_ISLNK(entry.mode)) {
      links_[entry.name] = Peek(entry, PATH_MAX);
    } else {
      files.push_back(std::move(entry));
    }
  }
  ParallelFor(files.size(), [&](std::size_t index) {
    const ZipEntry& entry = files[index];
    WriteFile(root_ / entry.name, Inflate(entry, archive_).bytes(), (entry.mode & 0111) != 0);
  });
}

void Extraction::FromTar(std::string_view bytes, const ArchiveLimits& limits) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> tar(archive_read_new(),
                                                                   archive_read_free);
  archive_read_support_format_tar(tar.get());
  archive_read_support_filter_gzip(tar.get());
  archive_read_support_filter_bzip2(tar.get());
  archive_read_support_filter_xz(tar.get());
  archive_read_support_filter_zstd(tar.get());
  if (archive_read_open_memory(tar.get(), bytes.data(), bytes.size()) != ARCHIVE_OK) {
    FailTar(tar.get());
  }
  ArchiveBudget budget(archive_, bytes.size(), limits);
  for (archive_entry* entry = nullptr;;) {
    ThrowIfInterrupted();
    const int status = archive_read_next_header(tar.get(), &entry);
    if (status == ARCHIVE_EOF) return;
    // A name that the locale cannot spell draws a warning, and keeps its bytes.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) FailTar(tar.get());
    budget.Spend(archive_entry_size(entry));
    AddTarMember(tar.get(), entry);
  }
}

void Extraction::AddTarMember(archive* tar, archive_entry* entry) {
  const std::string name = SafeMemberName(
      TarText(archive_entry_pathname(entry), archive_entry_pathname_utf8(entry)), archive_);
  if (name.empty()) return;
  const fs::path path = root_ / name;
  const std::string original = SafeMemberName(
      TarText(archive_entry_hardlink(entry), archive_entry_hardlink_utf8(entry)), archive_);
  if (original == name) return;
  links_.erase(name);  // In a tar, the last member of a name wins.
  unlink(path.c_str());
  if (links_.contains(original)) {
    links_[name] = links_[original];
  } else if (!original.empty()) {
    MakeDirectories(path.parent_path());
    if (link((root_ / original).c_str(), path.c_str()) != 0) {
      RefuseLink(name, "is to a file that the archive does not hold");
    }
  } else if (archive_entry_filetype(entry) == AE_IFDIR) {
    MakeDirectories(path);
  } else if (archive_entry_filetype(entry) == AE_IFLNK) {
    links_[name] = TarText(archive_entry_symlink(entry), archive_entry_symlink_utf8(entry));
  } else if (archive_entry_filetype(entry) == AE_IFREG) {
    CopyTarData(tar, entry, path);
  }
}

void Extraction::CopyTarData(archive* tar, archive_entry* entry, const fs::path& path) const {
  MakeDirectories(path.parent_path());
  const bool executable = (archive_entry_perm(entry) & 0111) != 0;
  const Fd fd(
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, executable ? 0777 : 0666));
  if (!fd) ThrowSystemError("cannot write " + path.string());
  std::array<char, 1 << 16> buffer;
  la_int64_t left = archive_entry_size(entry);
  while (const la_ssize_t count = archive_read_data(tar, buffer.data(), buffer.size())) {
    if (count < 0 || count > left) FailTar(tar);  // A sparse member may lie about its size.
    left -= count;
    if (!WriteAll(fd.get(), {buffer.data(), static_cast<std::size_t>(count)})) {
      ThrowSystemError("cannot write " + path.string());
    }
  }
  const timespec time{.tv_sec = archive_entry_mtime(entry)};
  futimens(fd.get(), std::array{time, time}.data());
}

void Extraction::FailTar(archive* tar) const {
  throw binary::FormatError(archive_,
                            "not a whole tar or zip archive: " +
                                TarText(archive_error_string(tar), "a member is damaged"));
}

void Extraction::RefuseLink(const std::string& name, std::string_view problem) const {
  throw InputError(fmt::format("{}: refused: the link '{}' {}", archive_, name, problem),
                   "if you trust the archive, unpack it yourself and give the folder instead");
}

void Extraction::MakeLinks() const {
  for (const auto& [name, target] : links_) {
    for (fs::path above = fs::path(name).parent_path(); !above.empty();
         above = above.parent_path()) {
      if (links_.contains(above)) RefuseLink(above, "is also used as a folder");
    }
    MakeDirectories((root_ / name).parent_path());
    if (symlink(target.c_str(), (root_ / name).c_str()) != 0) {
      RefuseLink(name, "is malformed, or is also used as a folder");
    }
  }
  // Only now, since one link can lead out by way of another.
  for (const auto& [name, target] : links_) {
    std::error_code loop;
    const fs::path reached = fs::weakly_canonical((root_ / name).parent_path() / target, loop);
    if (target.starts_with('/') || (!loop && !IsWithin(reached, root_))) {
      RefuseLink(name, fmt::format("leads outside the archive, to '{}'", target));
    }
  }
}

fs::path SoleFolderOrSelf(const fs::path& folder) {
  const std::vector<fs::directory_entry> entries(fs::directory_iterator(folder), {});
  const bool sole = entries.size() == 1 && fs::is_directory(entries[0].symlink_status());
  return sole ? entries[0].path() : folder;
}

}  // namespace

bool HasArchiveName(const fs::path& path) {
  const std::string name = ToLower(path.filename().string());
  return std::ranges::any_of(
      SplitAny(".zip .tar .tar.gz .tgz .tar.bz2 .tbz .tbz2 .tar.xz .txz .tar.zst"),
      [&](const std::string& ending) { return name.ends_with(ending); });
}

fs::path ExtractArchive(const fs::path& archive, const fs::path& destination,
                        const ArchiveLimits& limits) {
  const MappedFile file(archive);
  if (file.bytes().empty()) throw binary::FormatError(archive.string(), "the file is empty");
  MakeDirectories(destination);
  if (!fs::is_empty(destination)) {
    throw Error(fmt::format("cannot unpack into {}: it is not empty", destination.string()));
  }
  try {
    Extraction extraction(archive, fs::canonical(destination));
    if (IsZip(file.bytes())) {
      extraction.FromZip(file.bytes(), limits);
    } else {
      extraction.FromTar(file.bytes(), limits);
    }
    extraction.MakeLinks();
  } catch (...) {
    RemoveTree(destination);
    throw;
  }
  return SoleFolderOrSelf(destination);
}

}  // namespace kiln::package
