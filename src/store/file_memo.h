#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "store/path_watch.h"
#include "store/store.h"

namespace kiln::store {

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
  FileFacts LookAt(const std::string& path);
  fs::path TargetOfLink(const std::string& path);  // Empty if it is no symbolic link.

 private:
  template <typename Value>
  struct Look {
    std::mutex mutex;  // Held while the first to ask is looking.
    std::optional<Value> value;
  };
  template <typename Value>
  using Looks = std::unordered_map<std::string, std::shared_ptr<Look<Value>>>;

  template <typename Value, typename Function>
  Value Share(Looks<Value>& looks, const std::string& path, Function look);

  Store& store_;
  const Lifetime lifetime_;
  std::mutex mutex_;
  int commands_ = 0;
  std::optional<PathWatch> watch_;
  Looks<FileFacts> facts_;
  Looks<fs::path> links_;
};

}  // namespace kiln::store
