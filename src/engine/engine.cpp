#include "engine/engine.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/ticker.h"
#include "engine/graph.h"
#include "engine/history.h"
#include "engine/local_executor.h"
#include "engine/memory_watch.h"
#include "engine/shared_budget.h"
#include "engine/step_nodes.h"

namespace kiln::engine {
namespace {

int LocalCores(const Machine& machine, int jobs) {
  return std::min(jobs > 0 ? jobs : machine.Cores(), machine.StepsWithinProcessLimit());
}

}  // namespace

struct Engine::State {
  State(store::Store& store, EngineSettings given)
      : store(store),
        settings(std::move(given)),
        accounts(settings.keep_timeline),
        watch(machine, settings.memory_bytes),
        local(store, machine, {LocalCores(machine, settings.jobs), watch.budget_bytes()}),
        shared(store.root(), machine.Cores(), local.capacity().cores, settings.memory_bytes),
        local_pool(local.capacity().cores, local.capacity().memory_bytes, &shared),
        steps(store, accounts, watch, {&local, local_pool}, {settings.cluster.get(), cluster_pool}),
        workers(std::make_unique<Workers>(local.capacity().cores)),
        // Enough commands under way that the scheduler always has a choice.
        graph(*workers, {{&local_pool, &cluster_pool},
                         [this] { return 2 * Jobs() + 2; },
                         settings.keep_timeline}),
        watcher(std::in_place, [this] { return Watch(); }) {}

  ~State() {
    graph.CancelAll();
    while (!graph.IsIdle()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    watcher.reset();
    workers.reset();
  }

  int Jobs() const {
    return local.capacity().cores + (settings.cluster ? settings.cluster->capacity().cores : 0);
  }

  double Watch() {
    const double pause = watch.Sample(local_pool);
    shared.SetReachable(watch.reachable_bytes());
    accounts.RecordMemory(watch.used_bytes(), watch.budget_bytes());
    if (settings.cluster) {
      // It grows when the allocation is granted and shrinks when a node is lost.
      const Executor::Capacity capacity = settings.cluster->capacity();
      cluster_pool.Resize(capacity.presumed ? 0 : std::max(1, capacity.cores),
                          capacity.memory_bytes);
    }
    steps.Tick(*workers);
    graph.Tick();
    return shared.is_next() ? std::min(pause, 0.01) : pause;
  }

  store::Store& store;
  const EngineSettings settings;
  const Machine machine;
  Accounts accounts;
  MemoryWatch watch;
  LocalExecutor local;
  SharedBudget shared;
  Pool local_pool;
  Pool cluster_pool{0, 0};
  StepNodes steps;
  std::unique_ptr<Workers> workers;
  Graph graph;
  std::optional<Ticker> watcher;  // Last, so that it starts after the rest.
};

SpanIds LastSpansOf(const AnyTask& ended) { return ended.node()->follows; }

AnyTask EndOfSpans(SpanIds spans) {
  AnyTask ended = Ready(true);
  ended.node()->follows = std::move(spans);
  return ended;
}

Engine::Engine(store::Store& store, EngineSettings settings)
    : state_(std::make_unique<State>(store, std::move(settings))) {}

Engine::~Engine() = default;

Task<StepResult> Engine::Program(Step step) { return state_->steps.For(std::move(step)); }

AnyTask Engine::ComputeNode(Work work, std::function<AnyTask()> function) {
  Demand demand = Predict(work, std::nullopt);
  demand.stoppable = false;
  std::string label = Label(work);
  auto compute = [this, work = std::move(work), function = std::move(function)](const Turn& turn) {
    if (turn.lease.stopped()) throw Interrupted();
    const double start = Now();
    AnyTask result = function();
    state_->accounts.Record({.work = work,
                             .id = turn.id,
                             .follows = turn.follows,
                             .outcome = "computed",
                             .lane = turn.lease.lane(),
                             .asked = turn.lease.asked_at(),
                             .start = start,
                             .end = Now()});
    return result;
  };
  return CoreNode(
      {state_->local_pool, std::move(demand), std::move(label), nullptr, std::move(compute)}, 0);
}

std::shared_ptr<Group> Engine::Start(const AnyTask& goal, std::function<void()> on_end,
                                     bool speculative) {
  auto group = std::make_shared<Group>(Group{.speculative = speculative});
  state_->graph.Start(goal, group, std::move(on_end));
  return group;
}

void Engine::Cancel(Group& group) { state_->graph.Cancel(group, true); }

void Engine::CancelAll() { state_->graph.CancelAll(); }

void Engine::WaitForAll(const Needs& goals) {
  std::mutex mutex;
  std::condition_variable all_ended;
  std::size_t left = goals.size();
  std::exception_ptr first_exception;
  const auto group = std::make_shared<Group>();
  for (const AnyTask& goal : goals) {
    state_->graph.Start(goal, group, [&] {
      const std::lock_guard lock(mutex);
      if (!first_exception && goal.node()->exception) {
        first_exception = goal.node()->exception;
        state_->graph.Cancel(*group, false);
      }
      if (--left == 0) all_ended.notify_one();
    });
  }
  std::unique_lock lock(mutex);
  all_ended.wait(lock, [&] { return left == 0; });
  if (first_exception) std::rethrow_exception(first_exception);
}

double Engine::PredictSeconds(const Work& work) {
  return Predict(work, Recall(state_->store, work)).seconds;
}

void Engine::RememberSeconds(const Work& work, double seconds) {
  Remember(state_->store, work, {.input_bytes = work.input_bytes, .seconds = seconds});
}

Totals Engine::totals() const {
  Totals totals = state_->accounts.totals();
  totals.peak_memory_bytes = state_->watch.peak_bytes();
  return totals;
}

Progress Engine::progress() const {
  const Totals totals = state_->accounts.totals();
  const Estimate remaining = state_->graph.remaining();
  const bool spread = state_->settings.cluster != nullptr;
  const Pool::Load here = state_->local_pool.load(spread ? 0 : remaining.seconds);
  const Pool::Load there = state_->cluster_pool.load(spread ? remaining.seconds : 0);
  return {totals.run + totals.cached,
          totals.run + totals.cached + remaining.steps,
          state_->watch.used_bytes(),
          state_->watch.budget_bytes(),
          state_->accounts.pace() * std::max(here.seconds_left, there.seconds_left) +
              state_->accounts.seconds_after_steps(),
          there.oldest.empty() ? here.oldest : there.oldest};
}

bool Engine::has_cluster() const { return state_->settings.cluster != nullptr; }

int Engine::jobs() const { return state_->Jobs(); }
std::uint64_t Engine::memory_budget_bytes() const { return state_->watch.budget_bytes(); }
Accounts& Engine::accounts() { return state_->accounts; }
store::Store& Engine::store() { return state_->store; }

}  // namespace kiln::engine
