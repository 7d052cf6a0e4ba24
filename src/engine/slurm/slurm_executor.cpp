#include "engine/slurm/slurm_executor.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "engine/slurm/order.h"

namespace kiln::engine::slurm {
namespace {

// A worker speaks every second. Slurm itself takes minutes to call a node down.
constexpr double kSilenceSeconds = 30;
// Until the allocation is known. Callers size their supply of work by it.
constexpr int kPresumedCoresPerNode = 64;
constexpr std::uint64_t kWorkerBytes = 128 << 20;

// We place steps on nodes ourselves and let them overlap, rather than have srun wait for room: it
// retries after seconds, and would keep sending steps to a node that has stopped answering.
class SlurmExecutor : public Executor {
 public:
  SlurmExecutor(store::Store& store, Options options, const Environment& env)
      : store_(store), options_(std::move(options)), allocation_(options_.wish, env) {}

  Capacity capacity() const override {
    const std::lock_guard lock(mutex_);
    if (!asked_) return {std::max(1, options_.wish.nodes) * kPresumedCoresPerNode};
    Capacity total;
    for (const Site& site : sites_) {
      if (site.lost) continue;
      total.cores += site.node.cores;
      total.memory_bytes += site.node.memory_bytes;
    }
    return total;
  }

  bool Accepts(const Step& step, const Demand& demand, const Pool& pool) override {
    if (step.cwd || demand.seconds < options_.threshold_seconds) return false;
    // A tool such as /proc/cpuinfo ties the step to this machine.
    const auto is_ours = [](const auto& file) { return IsWithin(file.first, "/proc"); };
    if (std::ranges::any_of(step.tool, is_ours)) return false;
    std::call_once(allocated_, [&] { Allocate(pool); });
    return capacity().cores > 0;
  }

  Attempt Execute(const Step& step, Lease& lease) override {
    const std::uint64_t bytes = lease.demand().memory_bytes;
    Site* site = TakeSite(bytes, lease);
    if (site == nullptr) return {Attempt::kDeclined, {.status = 1, .err = "no node is left"}};
    const auto leave = [&](Site* left) {
      const std::lock_guard lock(mutex_);
      --left->steps;
      left->held_bytes -= bytes;
      room_.notify_all();
    };
    const std::unique_ptr<Site, decltype(leave)> held(site, leave);
    Attempt attempt = RunOn(*site, step, lease);
    attempt.node = site->node.name;
    return attempt;
  }

 private:
  struct Site {
    Node node;
    int steps = 0;
    std::uint64_t held_bytes = 0;
    int failures = 0;  // In a row, of steps that brought no reply.
    bool lost = false;
  };

  // Never throws: without nodes, every step runs here.
  void Allocate(const Pool& pool) {
    std::vector<Node> nodes;
    try {
      nodes = allocation_.Obtain([&] { return pool.IsCancelled(); });
    } catch (const std::exception& error) {
      if (!pool.IsCancelled()) log::Warn(fmt::format("building on this machine: {}", error.what()));
    }
    const std::lock_guard lock(mutex_);
    for (const Node& node : nodes) sites_.push_back({node});
    asked_ = true;
  }

  // The least busy node with room. The pool counts all nodes as one, so there may be none yet.
  Site* TakeSite(std::uint64_t bytes, const Lease& lease) {
    std::unique_lock lock(mutex_);
    while (!lease.stopped() && !std::ranges::all_of(sites_, &Site::lost)) {
      Site* best = nullptr;
      for (Site& site : sites_) {
        const bool fits = site.steps == 0 || site.held_bytes + bytes <= site.node.memory_bytes;
        if (site.lost || site.steps >= site.node.cores || !fits) continue;
        const auto rank = [](const Site& of) {
          return std::pair(of.failures, static_cast<double>(of.steps) / of.node.cores);
        };
        if (best == nullptr || rank(site) < rank(*best)) best = &site;
      }
      if (best != nullptr) {
        ++best->steps;
        best->held_bytes += bytes;
        return best;
      }
      room_.wait_for(lock, std::chrono::milliseconds(100));
    }
    return nullptr;
  }

  Strings SrunCommand(const Node& node, const Demand& demand, const fs::path& folder) const {
    Strings argv = {"srun", "--jobid=" + allocation_.job_id(), "--nodelist=" + node.name,
                    "--job-name=" + demand.kind};
    argv.insert(argv.end(), {"--nodes=1", "--ntasks=1", "--overlap", "--whole", "--gres=none",
                             "--mpi=none", "--chdir=/", "--input=none", "--quiet"});
    if (node.memory_is_allotted) {
      // Slurm kills at this figure, so it leaves room for a prediction that is somewhat low.
      const std::uint64_t limit = demand.memory_bytes + demand.memory_bytes / 2 + kWorkerBytes;
      argv.push_back(fmt::format("--mem={}M", std::min(limit, node.memory_bytes) >> 20));
    }
    argv.insert(argv.end(), options_.worker.begin(), options_.worker.end());
    argv.push_back(folder);
    return argv;
  }

  Attempt RunOn(Site& site, const Step& step, Lease& lease) {
    const TempDir folder = store_.MakeScratch();
    WriteOrder(folder.path(), step);
    double heard_at = Now();
    const auto silent = [&] { return Now() - heard_at > kSilenceSeconds; };
    const ProcessResult srun =
        RunProcess({.argv = SrunCommand(site.node, lease.demand(), folder.path()),
                    .env = allocation_.env(),
                    .on_start = [&](pid_t pid) { lease.Attach(pid); },
                    .on_output =
                        [&](std::string_view text) {
                          if (text[0] == '\n') heard_at = Now();
                        },
                    .should_stop = silent});
    std::optional<Attempt> attempt = ReadReply(folder.path());
    if (!attempt) {
      const std::string cause = silent() ? "it stopped answering" : std::string(Trim(srun.err));
      // A worker that had started may only have been killed for its memory.
      if (!lease.stopped()) NoteFailure(site, cause, silent() || srun.out.empty());
      return {Attempt::kKilled, {.status = 1, .err = cause}};
    }
    if (attempt->fate == Attempt::kDeclined) {
      NoteFailure(site, attempt->result.err, true);
      attempt->fate = Attempt::kKilled;  // Another node may be able to.
      return *attempt;
    }
    const std::lock_guard lock(mutex_);
    site.failures = 0;
    // The fault may be the node's; if it is the source's, diagnostics are best made beside it.
    if (attempt->fate == Attempt::kFinished && !attempt->result.ok())
      attempt->fate = Attempt::kDeclined;
    return *attempt;
  }

  void NoteFailure(Site& site, const std::string& cause, bool is_final) {
    const std::lock_guard lock(mutex_);
    const bool hopeless = ++site.failures > 2 * site.node.cores || is_final;
    if (!hopeless || std::exchange(site.lost, true)) return;
    log::Warn(fmt::format("node {} gets no more steps: {}", site.node.name, cause),
              "its steps are run elsewhere");
  }

  store::Store& store_;
  const Options options_;
  Allocation allocation_;
  std::once_flag allocated_;
  mutable std::mutex mutex_;
  std::condition_variable room_;
  bool asked_ = false;
  std::vector<Site> sites_;  // Never resized once `asked_`.
};

}  // namespace

std::shared_ptr<Executor> MakeExecutor(store::Store& store, Options options,
                                       const Environment& env) {
  return std::make_shared<SlurmExecutor>(store, std::move(options), env);
}

}  // namespace kiln::engine::slurm
