#include "compile/cache/read_recorder.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ctime>
#include <fstream>
#include <thread>
#include <unordered_set>

#include "base/memo.h"

namespace kiln::compile {
namespace {

std::chrono::nanoseconds SinceEpoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::chrono::nanoseconds ClockTime(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return SinceEpoch(now);
}

// A path in quotes may hold spaces.
Strings AbsolutePathsIn(std::string_view text) {
  Strings paths;
  for (std::size_t at = 0; (at = text.find('/', at)) < text.size() - 1; ++at) {
    const char before = at == 0 ? ' ' : text[at - 1];
    const unsigned char next = text[at + 1];
    const bool follows_option = at >= 2 && text[at - 2] == '-';
    if ((!Contains("\"'<(=, \t\n", {&before, 1}) && !follows_option) ||
        (std::isalnum(next) == 0 && next != '_' && next != '.' && next < 0x80)) {
      continue;
    }
    const char* ends = before == '"' ? "\"\\\n" : before == '<' ? ">\n" : "\"'),; \t\r\n";
    const std::size_t end = std::min(text.find_first_of(ends, at), text.size());
    paths.emplace_back(text.substr(at, end - at));
    at = end - 1;
  }
  return paths;
}

// Of a source, a script, or an archive that only lists its members.
Strings AbsolutePathsInFile(const fs::path& file) {
  std::array<char, 128> buffer{};
  const std::string_view start(
      buffer.data(),
      std::ifstream(file, std::ios::binary).read(buffer.data(), buffer.size()).gcount());
  if (start.empty() || (start.find('\0') < start.size() && !start.starts_with("!<thin>")))
    return {};
  return AbsolutePathsIn(TryReadFile(file).value_or("") + "\n");
}

}  // namespace

ReadRecorder::ReadRecorder(const FileView& files, const PathMap& map)
    : files_(files), map_(map), start_(ClockTime(CLOCK_REALTIME)) {
  // Files are stamped by a clock that ticks every few milliseconds. Once it has passed `start_`,
  // a stamp tells exactly whether the change came before or after.
  for (int waits = 0; waits < 50 && ClockTime(CLOCK_REALTIME_COARSE) <= start_; ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void ReadRecorder::AddFile(const std::string& path, Read::Kind kind) {
  Read& read = Find(path);
  if (read.kind == Read::kNoFile || read.kind == Read::kPresent) {
    MarkUnreliable(path + " was read but cannot be found");
  } else if (read.kind == Read::kOtherFile) {
    read.kind = kind;
  }
}

void ReadRecorder::AddObserved(const engine::Observation& observation,
                               const std::vector<fs::path>& scratch) {
  if (!observation.incomplete.empty()) return MarkUnreliable(observation.incomplete);
  for (const engine::Access& access : observation.accesses) {
    const auto holds = [&](const fs::path& folder) {
      return access.path.starts_with(folder.native());
    };
    if (std::ranges::none_of(scratch, holds)) AddAccess(access);
  }
}

void ReadRecorder::AddAccess(const engine::Access& access) {
  const std::string& path = access.path;
  const auto changed = [&] { MarkUnreliable(path + " changed while it was being compiled"); };
  if (access.kind == engine::Access::kListed) return AddListing(path);
  if (access.kind == engine::Access::kMissing) {
    const bool is_covered = Contains(path, "/") && !FolderExists(FolderOf(path));
    if (!is_covered && Find(path).kind != Read::kNoFile) changed();
  } else if (access.kind == engine::Access::kExamined) {
    // Programs look at each folder on the way to a file, and those differ between checkouts.
    const auto is_below = [&](const Root& root) { return IsWithin(root.path, path); };
    if (!index_.contains(path) && std::ranges::any_of(map_.roots(), is_below)) return;
    const fs::path located = files_.Locate(path);
    std::error_code error;
    if (!located.empty() && Find(path).kind == Read::kNoFile && !fs::is_symlink(located, error)) {
      changed();
    }
  } else if (const auto [known, is_new] = inodes_.emplace(path, access.inode); is_new) {
    AddFile(path, Read::kOtherFile);
    // A folder or a link on the way to it may have been swapped for another.
    const fs::path located = files_.Locate(path);
    struct stat status {};
    stat(located.c_str(), &status);
    if (access.inode != 0 && access.inode != status.st_ino) changed();
    if (map_.roots().empty()) return;
    static Memo<std::string, Strings> paths_by_fingerprint;
    NotePaths(paths_by_fingerprint.Get(Find(path).fingerprint,
                                       [&] { return AbsolutePathsInFile(located); }));
  } else if (known->second != access.inode && known->second != 0 && access.inode != 0) {
    changed();
  }
}

void ReadRecorder::AddListing(const std::string& path) {
  if (files_.Locate(path).empty()) return;
  const std::optional<std::string> fingerprint = files_.FingerprintOfListing(path);
  Append(Read::kListing, fingerprint.value_or(""), path);
  if (!fingerprint || !IsUnchanged(path)) MarkUnreliable(path + " changed while it was in use");
}

void ReadRecorder::Adopt(const std::vector<Read>& reads) {
  adopted_.insert(adopted_.end(), reads.begin(), reads.end());
}

void ReadRecorder::AddVariables(const Strings& names) {
  const std::string joined = Join(names, " ");
  reads_.push_back({Read::kVariables, files_.FingerprintOfVariables(joined), joined});
}

void ReadRecorder::NotePathsIn(std::string_view text) {
  NotePaths(AbsolutePathsIn(std::string(text) + "\n"));
}

void ReadRecorder::NotePaths(const Strings& paths) {
  for (const std::string& path : paths) {
    if (map_.RootOf(path) != nullptr) spelled_out_.insert(map_.Map(path));
  }
}

void ReadRecorder::MarkUnreliable(std::string reason) {
  if (unreliable_.empty()) unreliable_ = std::move(reason);
}

std::vector<Read> ReadRecorder::reads() const {
  std::vector<Read> all = reads_;
  if (!adopted_.empty()) {
    std::unordered_set<std::string> known;
    const auto is_new = [&](const Read& read) { return known.insert(FormatReads({read})).second; };
    std::ranges::for_each(reads_, is_new);
    std::ranges::copy_if(adopted_, std::back_inserter(all), is_new);
  }
  for (std::size_t index = 0, count = all.size(); index < count; ++index) {
    const Read read = all[index];
    const auto reaches = [&](const std::string& path) {
      return read.path.starts_with(path) ||
             (read.kind == Read::kNoFolder && path.starts_with(read.path));
    };
    if (std::ranges::none_of(spelled_out_, reaches)) continue;
    const bool is_listed = read.kind == Read::kUserFile || read.kind == Read::kSystemFile;
    all.push_back(
        {is_listed ? Read::kOtherFile : read.kind, read.fingerprint, map_.Unmap(read.path)});
  }
  return all;
}

Read& ReadRecorder::Find(const std::string& path) {
  const auto [known, is_new] = index_.try_emplace(path, reads_.size());
  if (!is_new) return reads_[known->second];
  if (!files_.Exists(path)) {
    Append(Read::kNoFile, "", path);
  } else if (const std::optional<std::string> fingerprint = files_.Fingerprint(path)) {
    Append(Read::kOtherFile, *fingerprint, path);
    // After the hash, so that a change in between is seen.
    if (!IsUnchanged(path)) MarkUnreliable(path + " changed while it was being compiled");
  } else {
    Append(Read::kPresent, FingerprintOfLinks(files_, map_, path), path);
  }
  return reads_.back();
}

// A link may have been pointed elsewhere.
bool ReadRecorder::IsUnchanged(const std::string& path) const {
  const fs::path located = files_.Locate(path);
  struct stat status {};
  const auto is_old = [&](auto look) {
    return look(located.c_str(), &status) == 0 && SinceEpoch(status.st_ctim) <= start_;
  };
  return is_old(lstat) && (!S_ISLNK(status.st_mode) || is_old(stat));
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
