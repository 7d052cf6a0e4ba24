#include "store/path_watch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>

namespace kiln::store {
namespace {

constexpr int kMostLinks = 40;
constexpr std::uint32_t kSelfChanges = IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF;
constexpr std::uint32_t kFileChanges = kSelfChanges | IN_MODIFY | IN_CLOSE_WRITE;
constexpr std::uint32_t kFolderChanges = kSelfChanges | IN_CREATE | IN_DELETE | IN_MOVE;
constexpr std::uint32_t kXfsMagic = 0x58465342;
constexpr std::uint32_t kZfsMagic = 0x2fc12fc1;
constexpr std::array<std::uint32_t, 7> kLocalFileSystems = {
    EXT4_SUPER_MAGIC, kXfsMagic,   BTRFS_SUPER_MAGIC,    kZfsMagic,
    F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC};

// The rest are left to the user's editor and to other builds.
std::size_t MostWatches() {
  const std::string limit = TryReadFile("/proc/sys/fs/inotify/max_user_watches").value_or("0");
  return std::strtoull(limit.c_str(), nullptr, 10) / 4;
}

}  // namespace

PathWatch::PathWatch()
    : events_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)),
      mounts_(open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)),
      most_watches_(events_ && mounts_ ? MostWatches() : 0) {}

bool PathWatch::Add(const std::string& path) {
  return path.starts_with('/') && Follow(path, 0).has_value();
}

std::optional<PathWatch::Place> PathWatch::Follow(const std::string& path, int links) {
  if (const auto known = places_.find(path); known != places_.end()) return known->second;
  if (path.empty() || path == "/") return places_[path] = Enter("", links);
  const std::size_t slash = path.rfind('/');
  const std::string name = path.substr(slash + 1);
  std::optional<Place> folder = Follow(path.substr(0, slash), links);
  if (!folder || folder->watch < 0 || name.empty() || name == ".") return places_[path] = folder;
  if (name == "..") {
    return places_[path] = Follow(folder->path.substr(0, folder->path.rfind('/')), links);
  }
  names_[folder->watch].insert(name);
  return places_[path] = Enter(folder->path + "/" + name, links);
}

// `path` has no links but perhaps its last part, and is empty for the root.
std::optional<PathWatch::Place> PathWatch::Enter(const std::string& path, int links) {
  const std::string spelled = path.empty() ? "/" : path;
  struct stat status {};
  if (lstat(spelled.c_str(), &status) != 0) {
    return errno == ENOENT ? std::optional(Place{path}) : std::nullopt;
  }
  if (S_ISLNK(status.st_mode)) {
    std::error_code error;
    const fs::path target = fs::read_symlink(path, error);
    if (error || links == kMostLinks) return std::nullopt;
    return Follow(fs::path(path).parent_path() / target, links + 1);
  }
  if (names_.size() >= most_watches_ || !IsLocal(spelled, status.st_dev)) return std::nullopt;
  const bool is_folder = S_ISDIR(status.st_mode);
  const int watch = inotify_add_watch(events_.get(), spelled.c_str(),
                                      IN_DONT_FOLLOW | (is_folder ? kFolderChanges : kFileChanges));
  if (watch < 0) return std::nullopt;
  names_[watch].insert("");  // An event about the thing itself has no name.
  return Place{path, is_folder ? watch : -1};
}

bool PathWatch::IsLocal(const std::string& path, dev_t device) {
  const auto [known, is_new] = is_local_.try_emplace(device);
  struct statfs system {};
  if (is_new && statfs(path.c_str(), &system) == 0) {
    known->second =
        std::ranges::count(kLocalFileSystems, static_cast<std::uint32_t>(system.f_type)) != 0;
  }
  return known->second;
}

bool PathWatch::TakeChange() {
  pollfd mounts{mounts_.get(), POLLPRI, 0};
  bool changed = poll(&mounts, 1, 0) != 0;
  alignas(inotify_event) std::array<char, 1 << 14> buffer;
  for (ssize_t size = 0; (size = read(events_.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(buffer.data() + at);
      at += static_cast<ssize_t>(sizeof *event + event->len);
      const auto names = names_.find(event->wd);  // An overflow of the queue has no watch.
      changed = changed || names == names_.end() ||
                names->second.contains(event->len == 0 ? "" : event->name);
      if ((event->mask & IN_IGNORED) != 0) names_.erase(event->wd);
    }
  }
  if (!changed) return false;
  for (auto& [watch, names] : names_) names.clear();
  places_.clear();
  is_local_.clear();
  return true;
}

}  // namespace kiln::store
