#pragma once

#include <sys/types.h>

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/files.h"

// Tells whether any of some paths may now lead to something else than when it was added.
//
// For /opt/cuda/include/a.h, where cuda is a link to cuda-13, that takes inotify watches on /,
// /opt, /opt/cuda-13 and its include, each with the names that were looked up in it, and one on the
// file itself, which can be written through another hard link. The kernel queues an event before
// the call that caused it returns, so a change is never seen late. It hears only of this machine's
// changes, so paths on a network file system are refused.
namespace kiln::store {

class PathWatch {
 public:
  PathWatch();

  // Call it before looking at the path. False if changes to it could go unnoticed.
  bool Add(const std::string& path);
  // If it returns true, all paths have been forgotten.
  bool TakeChange();

 private:
  struct Place {
    std::string path;  // Without links.
    int watch = -1;    // -1 if nothing is there, or nothing can be under it.
  };

  std::optional<Place> Follow(const std::string& path, int links);
  std::optional<Place> Enter(const std::string& path, int links);
  bool IsLocal(const std::string& path, dev_t device);

  const Fd events_;
  const Fd mounts_;
  const std::size_t most_watches_;
  std::unordered_map<int, std::unordered_set<std::string>> names_;  // By watch.
  std::unordered_map<std::string, std::optional<Place>> places_;
  std::map<dev_t, bool> is_local_;
};

}  // namespace kiln::store
