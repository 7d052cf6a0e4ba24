#include "compile/cache/reads.h"

#include <sys/stat.h>

#include <ctime>
#include <thread>

namespace kiln::compile {
namespace {

constexpr std::size_t kFingerprintDigits = 32;

std::chrono::nanoseconds SinceEpoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::chrono::nanoseconds ClockTime(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return SinceEpoch(now);
}

}  // namespace

std::string FolderOf(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : std::string(path.substr(0, slash + (slash == 0)));
}

fs::path FileView::Locate(std::string_view path) const {
  fs::path whole = path.starts_with('/') ? fs::path(path) : request_.cwd / path;
  if (!request_.confinement) return whole;
  const std::string folder = FolderOf(whole.native());
  const bool is_in_place = in_place_.Get(
      folder, [&] { return request_.confinement->HostPath(folder) == Absolute(folder); });
  // Where nothing moved, `..` is left for the kernel to follow, as it did for the compiler.
  return is_in_place ? whole : request_.confinement->HostPath(whole);
}

std::optional<std::string> FileView::Fingerprint(std::string_view path) const {
  const std::optional<Digest> digest = store_.FileDigest(Locate(path));
  if (!digest) return std::nullopt;
  return digest->Hex().substr(0, kFingerprintDigits);
}

bool FileView::IsDirectory(std::string_view path) const {
  std::error_code error;
  return fs::is_directory(Locate(path), error);
}

std::optional<std::string> Read::Change(const FileView& files, const PathMap& map) const {
  const std::string real = map.Unmap(path);
  if (kind == kNoFolder || kind == kNoFile) {
    const bool there = kind == kNoFolder ? files.IsDirectory(real) : !!files.Fingerprint(real);
    return there ? std::optional(real + " has appeared") : std::nullopt;
  }
  const std::optional<std::string> now = files.Fingerprint(real);
  if (now == fingerprint) return std::nullopt;
  return real + (now ? " has changed" : " is gone");
}

std::string FormatReads(const std::vector<Read>& reads) {
  std::string text;
  for (const Read& read : reads) {
    text.append(1, read.kind).append(read.fingerprint).append(" ").append(read.path).append("\n");
  }
  return text;
}

std::optional<std::vector<Read>> ParseReads(std::string_view text) {
  std::vector<Read> reads;
  while (!text.empty()) {
    const std::size_t end = text.find('\n');
    const std::size_t space = text.find(' ');
    if (end == std::string_view::npos || space > end || !Contains("usond", text.substr(0, 1))) {
      return std::nullopt;
    }
    reads.push_back({static_cast<Read::Kind>(text[0]), std::string(text.substr(1, space - 1)),
                     std::string(text.substr(space + 1, end - space - 1))});
    text.remove_prefix(end + 1);
  }
  return reads;
}

ReadRecorder::ReadRecorder(const FileView& files, const PathMap& map)
    : files_(files), map_(map), start_(ClockTime(CLOCK_REALTIME)) {
  // Files are stamped by a clock that ticks every few milliseconds. Once it has passed `start_`,
  // a stamp tells exactly whether the change came before or after.
  for (int waits = 0; waits < 50 && ClockTime(CLOCK_REALTIME_COARSE) <= start_; ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::string ReadRecorder::AddFile(const std::string& path, Read::Kind kind) {
  Read& read = Find(path);
  if (read.fingerprint.empty()) {
    MarkUnreliable(path + " was read but cannot be found");
  } else if (read.kind == Read::kOtherFile) {
    read.kind = kind;
  }
  return read.fingerprint;
}

bool ReadRecorder::Probe(const std::string& path) {
  if (!index_.contains(path) && Contains(path, "/") && !FolderExists(FolderOf(path))) return false;
  return !Find(path).fingerprint.empty();
}

void ReadRecorder::MarkUnreliable(std::string reason) {
  if (unreliable_.empty()) unreliable_ = std::move(reason);
}

Read& ReadRecorder::Find(const std::string& path) {
  const auto [known, is_new] = index_.try_emplace(path, reads_.size());
  if (!is_new) return reads_[known->second];
  const std::optional<std::string> fingerprint = files_.Fingerprint(path);
  Append(fingerprint ? Read::kOtherFile : Read::kNoFile, fingerprint.value_or(""), path);
  // After the hash, so that a change in between is seen. A link may have been pointed elsewhere.
  const fs::path located = files_.Locate(path);
  struct stat status {};
  const auto is_old = [&](auto look) {
    return look(located.c_str(), &status) == 0 && SinceEpoch(status.st_ctim) <= start_;
  };
  if (fingerprint && (!is_old(lstat) || (S_ISLNK(status.st_mode) && !is_old(stat)))) {
    MarkUnreliable(path + " changed while it was being compiled");
  }
  return reads_.back();
}

bool ReadRecorder::FolderExists(std::string_view folder) {
  if (folder.empty()) return true;
  const std::string key(folder);
  if (const auto known = is_folder_.find(key); known != is_folder_.end()) return known->second;
  const bool exists = files_.IsDirectory(folder);
  const std::size_t slash = folder.rfind('/');
  // Only the outermost missing folder is recorded, and never one above a root.
  const Root* root = map_.RootOf(folder);
  const bool is_top = slash == std::string_view::npos || (root != nullptr && root->path == folder);
  if (!exists && (is_top || FolderExists(folder.substr(0, slash)))) {
    Append(Read::kNoFolder, "", folder);
  }
  return is_folder_[key] = exists;
}

void ReadRecorder::Append(Read::Kind kind, std::string fingerprint, std::string_view path) {
  if (Contains(path, "\n")) MarkUnreliable("a path holds a newline");
  reads_.push_back({kind, std::move(fingerprint), map_.Map(path)});
}

}  // namespace kiln::compile
