#pragma once

#include <atomic>
#include <cstdint>

#include "engine/machine.h"
#include "engine/pool.h"
#include "engine/process_tree.h"

namespace kiln::engine {

// Measures this process and everything under it, and tells the pool.
class MemoryWatch {
 public:
  // `limit_bytes` is the user's, or 0.
  MemoryWatch(const Machine& machine, std::uint64_t limit_bytes);

  // Returns how long to wait for the next call: the nearer the budget, the shorter.
  double Sample(Pool& pool);

  std::uint64_t budget_bytes() const { return budget_; }
  std::uint64_t reachable_bytes() const { return reachable_; }  // Without the limit.
  std::uint64_t used_bytes() const { return used_; }
  std::uint64_t peak_bytes() const { return peak_; }
  // For a peak that the kernel reports, which sampling may have missed.
  void NotePeak(std::uint64_t bytes);

 private:
  void UpdateBudget(std::uint64_t own_private_bytes);

  const Machine& machine_;
  const std::uint64_t limit_;
  std::atomic<std::uint64_t> reachable_ = 0;
  std::atomic<std::uint64_t> budget_ = 0;
  std::atomic<std::uint64_t> used_ = 0;
  std::atomic<std::uint64_t> peak_ = 0;
  MemoryUse others_;  // Children that are no steps, such as a build script and its shims.
  double others_due_ = 0;
  double budget_due_ = 0;
  double trim_due_ = 0;
};

}  // namespace kiln::engine
