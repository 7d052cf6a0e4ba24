#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace kiln::engine {

struct MemoryUse {
  std::uint64_t bytes = 0;          // Summed RSS, as `ps` would give it.
  std::uint64_t private_bytes = 0;  // The part that no file backs.

  MemoryUse& operator+=(const MemoryUse& other);
};

MemoryUse MeasureProcess(pid_t pid);
pid_t ParentOf(pid_t pid);  // 0 if it has none that we can see.

// One look at the running processes.
class ProcessTrees {
 public:
  // Kernels list each thread's children in /proc if they were built to. With `scan`, or without
  // those lists, every process is read once instead.
  explicit ProcessTrees(bool scan = false);
  // Of `root` and all its descendants.
  MemoryUse Measure(pid_t root);

 private:
  std::vector<pid_t> ChildrenOf(pid_t pid);

  bool scan_;
  std::optional<std::map<pid_t, std::vector<pid_t>>> scanned_;
};

}  // namespace kiln::engine
