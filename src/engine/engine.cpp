#include "engine/engine.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/ticker.h"
#include "engine/history.h"
#include "engine/local_executor.h"
#include "engine/memory_watch.h"
#include "engine/step_cache.h"

namespace kiln::engine {
namespace {

constexpr int kClusterTries = 2;
constexpr std::size_t kKeptOutputBytes = 8 << 10;

using SpeculationTest = std::function<bool()>;

bool IsSpeculative(const Work& work) { return work.speculative && *work.speculative; }

}  // namespace

// A closed step under way, which equal steps wait for. It is speculative while they all are.
struct Flight {
  std::promise<StepResult> promise;
  const std::shared_future<StepResult> result = promise.get_future().share();
  std::mutex mutex;
  std::vector<Work> askers;

  void Join(const Work& work) {
    const std::lock_guard lock(mutex);
    askers.push_back(work);
  }

  bool AllSpeculative() {
    const std::lock_guard lock(mutex);
    return std::ranges::all_of(askers, IsSpeculative);
  }
};

namespace {

// A step on its way to a result.
struct Errand {
  const Step& step;
  SpeculationTest is_speculative;
  Demand demand;
  std::string reason;
};

class Counted {
 public:
  explicit Counted(std::atomic<int>& count) : count_(count) { ++count_; }
  Counted(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  std::atomic<int>& count_;
};

int LocalCores(const Machine& machine, int jobs) {
  return std::min(jobs > 0 ? jobs : machine.Cores(), machine.StepsWithinProcessLimit());
}

}  // namespace

struct Engine::State {
  State(store::Store& store, Options given)
      : store(store),
        options(std::move(given)),
        watch(machine, options.memory_bytes),
        local(store, machine, {LocalCores(machine, options.jobs), watch.budget_bytes()}),
        local_pool(local.capacity().cores, local.capacity().memory_bytes),
        watcher([this] { return Watch(); }) {}

  store::Store& store;
  const Options options;
  const double origin = Now();
  const Machine machine;
  MemoryWatch watch;
  LocalExecutor local;
  Pool local_pool;
  Pool cluster_pool{1, 0};
  std::atomic<int> pending = 0;
  std::atomic<bool> warned_of_budget = false;

  mutable std::mutex mutex;  // Guards the rest.
  Totals totals;
  int expected_steps = 0;
  double expected_seconds = 0;
  // Of finished steps, to correct the time left. They start alike, so one step cannot swing it.
  double predicted_seconds = 5;
  double real_seconds = 5;
  std::map<Digest, std::shared_ptr<Flight>> flights;
  Timeline timeline;

  Ticker watcher;  // Last, so that it starts after the rest and ends before it.

  double Watch() {
    const double pause = watch.Sample(local_pool);
    local_pool.Tick();
    cluster_pool.Tick();
    RecordMemory();
    return pause;
  }

  // Keeps changes of over 2%, so a long build's timeline stays small.
  void RecordMemory() {
    if (!options.keep_timeline) return;
    const MemorySample sample{Now() - origin, watch.used_bytes(), watch.budget_bytes()};
    const std::lock_guard lock(mutex);
    const std::uint64_t last = timeline.memory.empty() ? 0 : timeline.memory.back().used_bytes;
    const auto [low, high] = std::minmax(last, sample.used_bytes);
    if (high - low > high / 50) timeline.memory.push_back(sample);
  }

  void Record(Span span) {
    if (!options.keep_timeline) return;
    for (double* time : {&span.asked, &span.start, &span.end}) *time -= origin;
    const std::lock_guard lock(mutex);
    timeline.spans.push_back(std::move(span));
  }

  StepResult CountHit(const Work& work, StepResult result) {
    const double now = Now();
    Record({.work = work, .outcome = "cached", .lane = -1, .asked = now, .start = now, .end = now});
    result.cached = true;
    const std::lock_guard lock(mutex);
    ++totals.cached;
    totals.saved_seconds += result.seconds;
    return result;
  }

  // Waits for room and runs the step, again if it has to make way for others.
  Attempt Try(Executor& executor, Pool& pool, Errand& errand) {
    const Work& work = errand.step.work;
    for (;;) {
      Span span{
          .work = work, .reason = errand.reason, .portable = !errand.step.cwd, .asked = Now()};
      Lease lease(pool, errand.demand, Label(work), errand.is_speculative);
      span.start = Now();
      Attempt attempt = executor.Execute(errand.step, lease);
      span.end = Now();
      attempt.result.seconds = span.end - span.start;
      const bool finished = attempt.fate == Attempt::kFinished;
      const bool succeeded = finished && attempt.result.ok();
      const bool stopped = lease.stopped() && !succeeded;
      span.outcome = succeeded ? "ran" : stopped ? "stopped" : finished ? "failed" : "killed";
      if (span.outcome == "failed") span.output = attempt.result.err.substr(0, kKeptOutputBytes);
      span.node = attempt.node;
      span.lane = lease.lane() + (&executor == &local ? 0 : local.capacity().cores);
      span.cpu_seconds = attempt.cpu_seconds;
      span.memory_bytes = attempt.peak_memory_bytes;
      if (attempt.fate != Attempt::kDeclined) Record(std::move(span));
      if (!stopped) return attempt;
      pool.ThrowIfCancelled();
      log::Detail(fmt::format("{}: stopped at {} to free its core or memory", Label(work),
                              FormatSize(attempt.peak_memory_bytes)));
      // It was still growing, so it needs more than it had.
      if (attempt.peak_memory_bytes * 3 / 2 > errand.demand.memory_bytes) {
        errand.demand.memory_bytes = attempt.peak_memory_bytes * 3 / 2;
        errand.demand.guessed = false;
      }
    }
  }

  std::optional<Attempt> TryOnCluster(Errand errand) {
    for (int tries = 0; tries < kClusterTries; ++tries) {
      if (!options.cluster || !options.cluster->Accepts(errand.step, errand.demand, cluster_pool))
        break;
      // It grows when the allocation is granted and shrinks when a node is lost.
      const Executor::Capacity capacity = options.cluster->capacity();
      cluster_pool.Resize(std::max(1, capacity.cores), capacity.memory_bytes);
      Attempt attempt = Try(*options.cluster, cluster_pool, errand);
      if (attempt.fate == Attempt::kFinished) return attempt;
      log::Detail(fmt::format("{}: did not finish on the cluster: {}", Label(errand.step.work),
                              Trim(attempt.result.err)));
      if (attempt.fate == Attempt::kDeclined) break;
      errand.demand.memory_bytes *= 2;
    }
    return std::nullopt;
  }

  Attempt RunHere(Errand& errand) {
    const std::string label = Label(errand.step.work);
    Attempt attempt = Try(local, local_pool, errand);
    if (attempt.fate == Attempt::kKilled) {
      log::Note(label + " was killed, probably for lack of memory; trying it again on its own");
      errand.demand.alone = true;
      attempt = Try(local, local_pool, errand);
    }
    if (attempt.fate == Attempt::kKilled) {
      attempt.result.err += fmt::format(
          "{} was killed twice, the second time on its own and at {}. If memory ran out, free "
          "some or raise the container's limit.\n",
          label, FormatSize(attempt.peak_memory_bytes));
    }
    watch.NotePeak(attempt.peak_memory_bytes);
    if (attempt.peak_memory_bytes > watch.budget_bytes() && !warned_of_budget.exchange(true)) {
      log::Warn(fmt::format("{} alone needed {}, more than the memory budget of {}", label,
                            FormatSize(attempt.peak_memory_bytes),
                            FormatSize(watch.budget_bytes())));
    }
    return attempt;
  }

  // `parts` is empty for an open step.
  StepResult Execute(const Step& step, const KeyParts& parts, SpeculationTest is_speculative) {
    const std::optional<LastRun> last = Recall(store, step.work);
    Errand errand{step, std::move(is_speculative), Predict(step.work, last),
                  step.cwd ? step.reason : ExplainMiss(last ? last->parts : KeyParts(), parts)};
    log::Detail(Label(step.work) + (errand.reason.empty() ? "" : ": " + errand.reason));
    std::optional<Attempt> attempt = TryOnCluster(errand);
    if (!attempt) attempt = RunHere(errand);
    if (attempt->result.ok()) {
      Remember(store, step.work,
               {step.work.input_bytes, attempt->result.seconds, attempt->peak_memory_bytes, parts});
    }
    const std::lock_guard lock(mutex);
    ++totals.run;
    predicted_seconds += errand.demand.seconds;
    real_seconds += attempt->result.seconds;
    return std::move(attempt->result);
  }

  StepResult Lead(const Step& step, const KeyParts& parts, const Digest& key, Flight& flight) {
    if (std::optional<StepResult> hit = LoadResult(store, key)) return CountHit(step.work, *hit);
    StepResult result = Execute(step, parts, [&] { return flight.AllSpeculative(); });
    if (result.ok()) SaveResult(store, key, result);
    return result;
  }

  StepResult RunClosed(const Step& step) {
    const KeyParts parts = PartsOf(step);
    const Digest key = KeyOf(parts);
    std::unique_lock lock(mutex);
    const auto [entry, leads] = flights.try_emplace(key);
    if (leads) entry->second = std::make_shared<Flight>();
    const std::shared_ptr<Flight> flight = entry->second;
    flight->Join(step.work);
    lock.unlock();
    if (!leads) return CountHit(step.work, flight->result.get());
    try {
      flight->promise.set_value(Lead(step, parts, key, *flight));
    } catch (...) {
      flight->promise.set_exception(std::current_exception());
    }
    lock.lock();
    flights.erase(key);
    lock.unlock();
    return flight->result.get();
  }
};

Engine::Engine(store::Store& store, Options options)
    : state_(std::make_unique<State>(store, std::move(options))) {}

Engine::~Engine() = default;

StepResult Engine::Run(const Step& step) {
  state_->local_pool.ThrowIfCancelled();
  const Counted pending(state_->pending);
  if (!step.cwd) return state_->RunClosed(step);
  return state_->Execute(step, {}, [&] { return IsSpeculative(step.work); });
}

void Engine::Compute(const Work& work, const std::function<void()>& function) {
  Demand demand = Predict(work, std::nullopt);
  demand.stoppable = false;
  Span span{.work = work, .outcome = "computed", .asked = Now()};
  const Lease lease(state_->local_pool, demand, Label(work), [&] { return IsSpeculative(work); });
  span.lane = lease.lane();
  span.start = Now();
  function();
  span.end = Now();
  state_->Record(std::move(span));
}

double Engine::PredictSeconds(const Work& work) {
  return Predict(work, Recall(state_->store, work)).seconds;
}

void Engine::Expect(int steps, double seconds) {
  const std::lock_guard lock(state_->mutex);
  state_->expected_steps += steps;
  state_->expected_seconds += seconds;
}

void Engine::CountCached(int steps, double saved_seconds) {
  const std::lock_guard lock(state_->mutex);
  state_->totals.cached += steps;
  state_->totals.saved_seconds += saved_seconds;
}

void Engine::NotePruned(std::uint64_t before_bytes, std::uint64_t after_bytes) {
  const std::lock_guard lock(state_->mutex);
  state_->timeline.unpruned_bytes += before_bytes;
  state_->timeline.pruned_bytes += after_bytes;
}

void Engine::NoteFindings(const std::string& text) {
  const std::lock_guard lock(state_->mutex);
  state_->timeline.findings += text;
}

void Engine::CountFallback() {
  const std::lock_guard lock(state_->mutex);
  ++state_->totals.fallback;
}

void Engine::SetCancelled(bool cancelled) {
  state_->local_pool.SetCancelled(cancelled);
  state_->cluster_pool.SetCancelled(cancelled);
}

Totals Engine::totals() const {
  const std::lock_guard lock(state_->mutex);
  Totals totals = state_->totals;
  totals.peak_memory_bytes = state_->watch.peak_bytes();
  return totals;
}

Progress Engine::progress() const {
  std::unique_lock lock(state_->mutex);
  const int done = state_->totals.run + state_->totals.cached;
  const int total = done + state_->pending + std::max(0, state_->expected_steps);
  const double expected = state_->expected_seconds;
  const double pace = state_->real_seconds / state_->predicted_seconds;
  lock.unlock();
  const bool spread = state_->options.cluster != nullptr;
  const Pool::Load here = state_->local_pool.load(spread ? 0 : expected);
  const Pool::Load there = state_->cluster_pool.load(spread ? expected : 0);
  return {done,
          total,
          state_->watch.used_bytes(),
          state_->watch.budget_bytes(),
          pace * std::max(here.seconds_left, there.seconds_left),
          there.oldest.empty() ? here.oldest : there.oldest};
}

Timeline Engine::timeline() const {
  const std::lock_guard lock(state_->mutex);
  return state_->timeline;
}

int Engine::jobs() const {
  const std::shared_ptr<Executor>& cluster = state_->options.cluster;
  return state_->local.capacity().cores + (cluster ? cluster->capacity().cores : 0);
}

std::uint64_t Engine::memory_budget_bytes() const { return state_->watch.budget_bytes(); }
store::Store& Engine::store() { return state_->store; }

}  // namespace kiln::engine
