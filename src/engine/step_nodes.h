#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/accounts.h"
#include "engine/executor.h"
#include "engine/memory_watch.h"
#include "engine/node.h"
#include "engine/supervisor.h"
#include "engine/workers.h"

namespace kiln::engine {

// An executor, with the pool that admits steps to it.
struct ExecutorPool {
  Executor* executor;  // Null for a cluster that there is not.
  Pool& pool;
};

// Turns a step into nodes: a look in the cache, then a try on the cluster or here, and another try
// for each time that it is stopped or killed.
class StepNodes {
 public:
  StepNodes(store::Store& store, Accounts& accounts, MemoryWatch& watch, ExecutorPool local,
            ExecutorPool cluster)
      : store_(store), accounts_(accounts), watch_(watch), local_(local), cluster_(cluster) {}

  Task<StepResult> For(Step step);
  // Call often: asks again for the steps that their executor had no room for.
  void Tick(Workers& workers);

 private:
  struct Run;
  struct Try;

  Task<StepResult> Begin(const std::shared_ptr<Run>& run);
  Task<StepResult> NextTry(const std::shared_ptr<Run>& run);
  void StartProgram(const std::shared_ptr<Try>& attempt, Lease& lease,
                    const std::function<void()>& ended);
  Attempt Collect(Try& attempt, const Turn& turn);
  Task<StepResult> Judge(const std::shared_ptr<Run>& run, const Try& tried, Attempt attempt);
  Task<StepResult> Conclude(const Run& run, Attempt attempt);

  store::Store& store_;
  Accounts& accounts_;
  MemoryWatch& watch_;
  const ExecutorPool local_;
  const ExecutorPool cluster_;
  std::atomic<bool> warned_of_budget_ = false;
  std::mutex mutex_;
  std::vector<std::function<void()>> without_room_;
  Supervisor supervisor_;
};

}  // namespace kiln::engine
