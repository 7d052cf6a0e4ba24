#include "engine/memory_watch.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <map>

#include "base/children.h"

namespace kiln::engine {
namespace {

// Unlike the time of day, it does not count waiting for a core on a busy machine.
double ThreadCpuSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

MemoryWatch::MemoryWatch(const Machine& machine, std::uint64_t limit_bytes)
    : machine_(machine), limit_(limit_bytes) {
  const MemoryUse self = MeasureProcess(getpid());
  UpdateBudget(self.private_bytes);
  NotePeak(self.bytes);
}

void MemoryWatch::UpdateBudget(std::uint64_t own_private_bytes) {
  // A twentieth is left for the page cache and for the machine's other work.
  const std::uint64_t reachable = (machine_.FreeMemoryBytes() + own_private_bytes) / 20 * 19;
  reachable_ = reachable;
  budget_ = limit_ == 0 ? reachable : std::min(limit_, reachable);
}

void MemoryWatch::NotePeak(std::uint64_t bytes) {
  std::uint64_t known = peak_;
  while (known < bytes && !peak_.compare_exchange_weak(known, bytes)) continue;
}

double MemoryWatch::Sample(Pool& pool) {
  const double now = Now();
  const double cpu_at_start = ThreadCpuSeconds();
  const std::vector<pid_t> all_children = children::List();
  ProcessTrees trees;
  MemoryUse total = MeasureProcess(getpid());
  const std::uint64_t own_bytes = total.bytes;
  std::map<pid_t, std::uint64_t> steps;
  for (const pid_t pid : pool.Processes()) {
    const MemoryUse tree = trees.Measure(pid);
    steps[pid] = tree.bytes;
    total += tree;
  }
  const double cpu_for_steps = ThreadCpuSeconds();

  // A build script can hold hundreds of waiting shims. They get at most a hundredth of a core.
  if (now >= others_due_) {
    others_ = {};
    for (const pid_t pid : all_children) {
      if (!steps.contains(pid)) others_ += trees.Measure(pid);
    }
    others_due_ = now + std::min(1.0, 100 * (ThreadCpuSeconds() - cpu_for_steps));
  }
  total += others_;
  if (now >= budget_due_) {
    UpdateBudget(total.private_bytes);
    budget_due_ = now + 0.2;
  }
  used_ = total.bytes;
  NotePeak(total.bytes);
  pool.Observe(steps, budget_, own_bytes + others_.bytes);

  const std::uint64_t room = budget_ - std::min<std::uint64_t>(budget_, total.bytes);
  if (room < budget_ / 4 && now >= trim_due_) {
    malloc_trim(0);  // Freed inputs of many megabytes linger in each thread's arena.
    trim_due_ = now + 1;
  }
  // A process touches new pages at up to about 4 GB/s; look again when half the room could be gone.
  const double safe = static_cast<double>(room) / (8e9 * static_cast<double>(steps.size() + 1));
  return std::clamp(std::max(safe, 10 * (cpu_for_steps - cpu_at_start)), 0.005, 0.1);
}

}  // namespace kiln::engine
