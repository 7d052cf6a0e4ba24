#pragma once

#include <sched.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "base/files.h"
#include "engine/scheduler.h"

namespace kiln::engine {

// What one process tells the others. Times are on the machine's monotonic clock.
struct Claim {
  pid_t pid = 0;
  pid_t command = 0;  // Its child that is no step: see children::Foreground.
  cpu_set_t cpus{};
  int cores = 0;                   // That it may use.
  int jobs = 0;                    // Its -j.
  std::uint64_t memory_limit = 0;  // Its --memory, or 0.
  Usage usage;
  bool short_of_memory = false;  // So that its next job has no use for a core yet.
  double queued_at = 0;
  double youngest_started_at = 0;
};

// What is left for `own`, which could get `reachable_bytes` if no other job grew.
Share ShareOf(const Claim& own, const std::vector<Claim>& others, std::uint64_t reachable_bytes);

// Keeps the processes that one user runs on one store within one budget of cores and memory.
class SharedBudget {
 public:
  SharedBudget(const fs::path& store_root, int cores, int jobs, std::uint64_t memory_limit);
  SharedBudget(const SharedBudget&) = delete;
  ~SharedBudget();

  void SetReachable(std::uint64_t bytes) { reachable_ = bytes; }
  // Calls `decide` while no other process decides, and then publishes what `scheduler` has running.
  // Call it several times a second: a process that falls silent is taken for gone. Not thread-safe.
  void Decide(const Scheduler& scheduler, const std::function<void(const Share&)>& decide);
  // Whether a core that comes free is ours, and so worth looking for often.
  bool is_next() const { return is_next_; }

 private:
  struct Table;
  void Open();
  void Close();
  void UpdateClaim(const Scheduler& scheduler, double now);
  bool RunsInsideStepOf(const Claim& other) const;

  const fs::path path_;
  const std::uint64_t id_;
  const std::map<pid_t, pid_t> ancestors_;  // Each with its child on the way to us.
  Table* table_ = nullptr;                  // Null where it cannot be had.
  Claim claim_;
  double served_since_ = 0;
  std::atomic<std::uint64_t> reachable_ = 0;
  std::atomic<bool> is_next_ = false;
};

}  // namespace kiln::engine
