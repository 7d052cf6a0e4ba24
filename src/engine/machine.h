#pragma once

#include <cstdint>
#include <vector>

#include "base/files.h"

namespace kiln::engine {

// What this process may use, going by /proc and by its cgroups (v1 or v2) and their ancestors.
class Machine {
 public:
  explicit Machine(const fs::path& root = "/");  // Where /proc and /sys are.

  // The least of the CPU affinity and the CPU quota.
  int Cores() const;
  // How many steps the limit on processes has room for.
  int StepsWithinProcessLimit() const;
  // Memory that can be had now, beyond what is in use. Reclaimable page cache counts as free.
  std::uint64_t FreeMemoryBytes() const;
  // Rises whenever the kernel kills a process for lack of memory.
  std::uint64_t OutOfMemoryKills() const;

 private:
  fs::path proc_;
  std::vector<fs::path> cgroups_;
  std::vector<fs::path> memory_cgroups_;  // Those that limit memory.
};

}  // namespace kiln::engine
