#pragma once

#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "store/path_watch.h"
#include "store/store.h"

namespace kiln::store {

struct FileFacts {
  bool exists = false;
  bool is_folder = false;
  std::optional<Digest> digest;  // Of a regular file that can be read.

  bool operator==(const FileFacts&) const = default;
};

FileFacts LookAt(Store& store, const fs::path& path);

// Lets commands share their looks at the headers that they have in common. Safe for many threads.
class FileMemo {
 public:
  enum Lifetime {
    // For commands that were all asked for before it was made. A look is as good for one of them
    // as for another: whatever changes afterwards might as well have changed after their compiles.
    kOneBatch,
    // For commands that come one after another. A look holds until the kernel tells of a change,
    // and where it could not tell, is not kept.
    kUntilChanged,
  };
  FileMemo(Store& store, Lifetime lifetime) : store_(store), lifetime_(lifetime) {}

  // Comes before a command's looks, which then show no state older than this call.
  void Refresh();
  FileFacts LookAt(const fs::path& path);

 private:
  Store& store_;
  const Lifetime lifetime_;
  std::mutex mutex_;
  int commands_ = 0;
  std::optional<PathWatch> watch_;
  std::unordered_map<std::string, std::shared_future<FileFacts>> looks_;
};

}  // namespace kiln::store
