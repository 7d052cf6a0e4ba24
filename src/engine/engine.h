#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/accounts.h"
#include "engine/step.h"
#include "engine/task.h"
#include "store/store.h"

namespace kiln::engine {

class Executor;
struct Group;

struct EngineSettings {
  int jobs = 0;                    // 0: the cores that this process may use.
  std::uint64_t memory_bytes = 0;  // 0: no limit beyond the cgroup's and what is available.
  bool keep_timeline = false;
  std::shared_ptr<Executor> cluster;  // Takes the steps that it accepts off this machine.
};

struct Progress {
  int done = 0;
  int total = 0;  // As far as is known.
  std::uint64_t memory_bytes = 0;
  std::uint64_t memory_budget_bytes = 0;
  double seconds_left = 0;
  std::string current;  // The work that has been running for longest; empty if none is.
};

// The ids in the timeline of the spans with which some work ended.
using SpanIds = std::vector<std::uint64_t>;
SpanIds LastSpansOf(const AnyTask& ended);
// A node that has ended with those spans, for work that follows them unknown to the graph.
AnyTask EndOfSpans(SpanIds spans);

// Runs graphs of nodes (task.h) within the cores and the memory that it is given. Safe to call
// from any thread. On Ctrl-C every node ends with Interrupted.
class Engine {
 public:
  Engine(store::Store& store, EngineSettings settings);
  ~Engine();

  // The nodes that run a step. One that fails has a result, not an exception. Equal closed steps
  // under way run once. A step may be stopped and started again, so an open one must bear that.
  Task<StepResult> Program(Step step);
  // A node that runs our own code on one of the cores. Not counted as a step.
  template <typename Function>
  TaskOf<Function> Compute(Work work, Function function) {
    return TaskOf<Function>(
        ComputeNode(std::move(work),
                    [function = std::move(function)]() -> AnyTask { return AsTask(function()); }));
  }

  // Sets a goal going, with all that it needs, as a cancel group of its own. `on_end` is called on
  // one of the engine's threads and must not throw. A speculative group yields to all other work,
  // until a node that is wanted has to wait for one of its keys.
  std::shared_ptr<Group> Start(const AnyTask& goal, std::function<void()> on_end,
                               bool speculative = false);
  void Cancel(Group& group);
  void CancelAll();  // As Ctrl-C does, and for good.
  // Starts the goals and waits for them. Once one has thrown, only the programs that are running
  // finish, and its exception is thrown here. A node must never wait.
  void WaitForAll(const Needs& goals);
  template <typename T>
  T Wait(const Task<T>& goal) {
    WaitForAll({goal});
    return *goal;
  }

  // From history, else the work's own guess.
  double PredictSeconds(const Work& work);
  // Enters in history work that is no single step.
  void RememberSeconds(const Work& work, double seconds);

  Accounts& accounts();
  Totals totals() const;
  Progress progress() const;
  bool has_cluster() const;
  int jobs() const;  // How many steps can run at once, a cluster's included.
  std::uint64_t memory_budget_bytes() const;
  store::Store& store();

 private:
  AnyTask ComputeNode(Work work, std::function<AnyTask()> function);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::engine
