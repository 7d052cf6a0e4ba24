#include "engine/step_nodes.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "engine/history.h"
#include "engine/step_cache.h"

namespace kiln::engine {
namespace {

constexpr int kClusterTries = 2;
constexpr std::size_t kKeptOutputBytes = 8 << 10;

}  // namespace

// A step on its way to a result. Its nodes follow one another, so it needs no lock.
struct StepNodes::Run {
  Step step;
  KeyParts parts;  // Empty for an open step.
  std::string reason;
  Demand predicted;
  Demand demand;  // For the next try.
  int cluster_tries = 0;
};

struct StepNodes::Try {
  std::shared_ptr<Run> run;
  ExecutorPool site;
  double start = 0;
  std::optional<Launch> launch;
  std::unique_ptr<RunningProcess> process;
  std::exception_ptr exception;  // From starting it.
  bool stopped = false;
};

Task<StepResult> StepNodes::For(Step step) {
  const Estimate estimate{1, step.work.guessed_seconds};
  const auto run = std::make_shared<Run>(Run{std::move(step)});
  if (run->step.cwd) return Begin(run);
  run->parts = PartsOf(run->step);
  const Digest key = KeyOf(run->parts);
  const auto look_up = [this, run, key] {
    std::optional<StepResult> hit = LoadResult(store_, key);
    if (!hit) return Begin(run);
    const double now = Now();
    accounts_.Record({.work = run->step.work,
                      .outcome = "cached",
                      .lane = -1,
                      .asked = now,
                      .start = now,
                      .end = now});
    accounts_.CountCached(1, hit->seconds);
    hit->cached = true;
    return Ready(std::move(*hit));
  };
  return Exclusive(key, look_up, estimate);
}

Task<StepResult> StepNodes::Begin(const std::shared_ptr<Run>& run) {
  const Step& step = run->step;
  const std::optional<LastRun> last = Recall(store_, step.work);
  run->demand = run->predicted = Predict(step.work, last);
  run->reason = step.cwd ? step.reason : ExplainMiss(last ? last->parts : KeyParts(), run->parts);
  log::Detail(Label(step.work) + (run->reason.empty() ? "" : ": " + run->reason));
  return NextTry(run);
}

Task<StepResult> StepNodes::NextTry(const std::shared_ptr<Run>& run) {
  if (run->cluster_tries < kClusterTries &&
      (cluster_.executor == nullptr || !cluster_.executor->Accepts(run->step, run->demand))) {
    run->cluster_tries = kClusterTries;
    run->demand = run->predicted;
  }
  const auto attempt =
      std::make_shared<Try>(Try{run, run->cluster_tries < kClusterTries ? cluster_ : local_});
  return Task<StepResult>(CoreNode(
      {.pool = attempt->site.pool,
       .demand = run->demand,
       .label = Label(run->step.work),
       .start = [this, attempt](
                    Lease& lease,
                    const std::function<void()>& ended) { StartProgram(attempt, lease, ended); },
       .finish = [this, run, attempt](const Turn& turn) -> AnyTask {
         return Judge(run, *attempt, Collect(*attempt, turn));
       }},
      1));
}

void StepNodes::StartProgram(const std::shared_ptr<Try>& attempt, Lease& lease,
                             const std::function<void()>& ended) {
  attempt->start = Now();
  if (lease.stopped()) return ended();
  try {
    attempt->launch = attempt->site.executor->Prepare(attempt->run->step, attempt->run->demand);
    if (!attempt->launch) {
      const std::lock_guard lock(mutex_);
      without_room_.emplace_back(
          [this, attempt, &lease, ended] { StartProgram(attempt, lease, ended); });
      return;
    }
    Command& command = attempt->launch->command;
    if (command.argv.empty()) return ended();
    command.on_start = [&lease](pid_t pid) { lease.Attach(pid); };
    attempt->process = std::make_unique<RunningProcess>(command);
  } catch (...) {
    attempt->exception = std::current_exception();
    return ended();
  }
  supervisor_.Watch(*attempt->process, ended);
}

void StepNodes::Tick(Workers& workers) {
  const std::lock_guard lock(mutex_);
  for (std::function<void()>& start : without_room_)
    workers.Post(Workers::kPrograms, std::move(start));
  without_room_.clear();
}

Attempt StepNodes::Collect(Try& tried, const Turn& turn) {
  if (tried.exception) std::rethrow_exception(tried.exception);
  Attempt attempt{Attempt::kKilled, {.status = 1}};
  if (tried.launch) {
    ProcessResult process = tried.process ? tried.process->Finish() : ProcessResult();
    attempt = tried.launch->collect(std::move(process), turn.lease.stopped());
    tried.process.reset();
    tried.launch.reset();
  }
  const bool is_local = tried.site.executor == local_.executor;
  if (is_local)
    attempt.peak_memory_bytes = std::max(attempt.peak_memory_bytes, turn.lease.peak_bytes());
  const double end = Now();
  attempt.result.seconds = end - tried.start;
  const bool finished = attempt.fate == Attempt::kFinished;
  const bool succeeded = finished && attempt.result.ok();
  tried.stopped = turn.lease.stopped() && !succeeded;
  if (attempt.fate == Attempt::kDeclined) return attempt;
  const Step& step = tried.run->step;
  const bool failed = finished && !succeeded && !tried.stopped;
  accounts_.Record({.work = step.work,
                    .id = turn.id,
                    .follows = turn.follows,
                    .outcome = succeeded       ? "ran"
                               : tried.stopped ? "stopped"
                               : failed        ? "failed"
                                               : "killed",
                    .reason = tried.run->reason,
                    .node = attempt.node,
                    .lane = turn.lease.lane() + (is_local ? 0 : local_.executor->capacity().cores),
                    .portable = !step.cwd,
                    .asked = turn.lease.asked_at(),
                    .start = tried.start,
                    .end = end,
                    .cpu_seconds = attempt.cpu_seconds,
                    .memory_bytes = attempt.peak_memory_bytes,
                    .output = failed ? attempt.result.err.substr(0, kKeptOutputBytes) : ""});
  return attempt;
}

// Another try, or the result. In a group that was cancelled, the other try ends at once.
Task<StepResult> StepNodes::Judge(const std::shared_ptr<Run>& run, const Try& tried,
                                  Attempt attempt) {
  const std::string label = Label(run->step.work);
  const std::uint64_t peak = attempt.peak_memory_bytes;
  Demand& demand = run->demand;
  if (tried.stopped) {
    log::Detail(fmt::format("{}: stopped at {}", label, FormatSize(peak)));
    // It was still growing, so it needs more than it had.
    if (peak * 3 / 2 > demand.memory_bytes) {
      demand.memory_bytes = peak * 3 / 2;
      demand.guessed = false;
    }
    return NextTry(run);
  }
  if (tried.site.executor != local_.executor) {
    if (attempt.fate == Attempt::kFinished) return Conclude(*run, std::move(attempt));
    log::Detail(
        fmt::format("{}: did not finish on the cluster: {}", label, Trim(attempt.result.err)));
    run->cluster_tries += attempt.fate == Attempt::kDeclined ? kClusterTries : 1;
    demand.memory_bytes *= 2;
    if (run->cluster_tries >= kClusterTries) demand = run->predicted;
    return NextTry(run);
  }
  if (attempt.fate == Attempt::kKilled && !std::exchange(demand.alone, true)) {
    log::Note(label + " was killed, probably for lack of memory; trying it again on its own");
    return NextTry(run);
  }
  if (attempt.fate == Attempt::kKilled) {
    attempt.result.err += fmt::format(
        "{} was killed twice, the second time on its own and at {}. If memory ran out, free "
        "some or raise the container's limit.\n",
        label, FormatSize(peak));
  }
  watch_.NotePeak(peak);
  if (peak > watch_.budget_bytes() && !warned_of_budget_.exchange(true)) {
    log::Warn(fmt::format("{} alone needed {}, more than the memory budget of {}", label,
                          FormatSize(peak), FormatSize(watch_.budget_bytes())));
  }
  return Conclude(*run, std::move(attempt));
}

Task<StepResult> StepNodes::Conclude(const Run& run, Attempt attempt) {
  StepResult& result = attempt.result;
  const Work& work = run.step.work;
  accounts_.CountRun(run.predicted.seconds, result.seconds);
  if (!result.ok()) return Ready(std::move(result), false);
  Remember(store_, work, {work.input_bytes, result.seconds, attempt.peak_memory_bytes, run.parts});
  if (!run.step.cwd) SaveResult(store_, KeyOf(run.parts), result);
  for (auto& [name, content] : result.outputs) content = content.MovedToDisk(store_);
  return Ready(std::move(result));
}

}  // namespace kiln::engine
