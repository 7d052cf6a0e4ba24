#include "engine/slurm/slurm_executor.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/interrupt.h"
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
  SlurmExecutor(store::Store& store, ClusterSettings settings, const Environment& env)
      : store_(store), settings_(std::move(settings)), allocation_(settings_.request, env) {}

  Capacity capacity() const override {
    const std::lock_guard lock(mutex_);
    if (!asked_) return {std::max(1, settings_.request.nodes) * kPresumedCoresPerNode, 0, true};
    Capacity total;
    for (const Site& site : sites_) {
      if (site.lost) continue;
      total.cores += site.node.cores;
      total.memory_bytes += site.node.memory_bytes;
    }
    return total;
  }

  bool Accepts(const Step& step, const Demand& demand) override {
    if (step.cwd || demand.seconds < settings_.threshold_seconds) return false;
    // A tool such as /proc/cpuinfo ties the step to this machine.
    const auto is_ours = [](const auto& file) { return IsWithin(file.first, "/proc"); };
    if (std::ranges::any_of(step.tool, is_ours)) return false;
    std::call_once(allocated_, [&] {
      allocator_ = std::jthread([this](const std::stop_token& stop) { Allocate(stop); });
    });
    return capacity().cores > 0;
  }

  std::optional<Launch> Prepare(const Step& step, const Demand& demand) override {
    if (capacity().cores == 0) {
      return Launch{.collect = [](const ProcessResult& /*srun*/, bool /*stopped*/) {
        return Attempt{Attempt::kDeclined, {.status = 1, .err = "no node is left"}};
      }};
    }
    const std::shared_ptr<Site> site = TakeSite(demand.memory_bytes);
    if (!site) return std::nullopt;
    const auto folder = std::make_shared<const TempDir>(store_.MakeScratch());
    WriteOrder(folder->path(), step);
    const auto heard_at = std::make_shared<std::atomic<double>>(Now());
    const auto silent = [heard_at] { return Now() - *heard_at > kSilenceSeconds; };
    return Launch{{.argv = SrunCommand(site->node, demand, folder->path()),
                   .env = allocation_.env(),
                   .on_output =
                       [heard_at](std::string_view text) {
                         if (text[0] == '\n') *heard_at = Now();
                       },
                   .should_stop = silent},
                  [this, site, folder, silent](const ProcessResult& srun, bool stopped) {
                    Attempt attempt = Collect(*site, folder->path(), srun, stopped, silent());
                    attempt.node = site->node.name;
                    return attempt;
                  }};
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
  void Allocate(const std::stop_token& stop) {
    const auto is_cancelled = [&] { return stop.stop_requested() || InterruptRequested(); };
    std::vector<Node> nodes;
    try {
      nodes = allocation_.Obtain(is_cancelled);
    } catch (const std::exception& error) {
      if (!is_cancelled()) log::Warn(fmt::format("building on this machine: {}", error.what()));
    }
    const std::lock_guard lock(mutex_);
    for (const Node& node : nodes) sites_.push_back({node});
    asked_ = true;
  }

  // The least busy node with room, held until the pointer is dropped. The pool counts all nodes as
  // one, so there may be none yet.
  std::shared_ptr<Site> TakeSite(std::uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    Site* best = nullptr;
    for (Site& site : sites_) {
      const bool fits = site.steps == 0 || site.held_bytes + bytes <= site.node.memory_bytes;
      if (site.lost || site.steps >= site.node.cores || !fits) continue;
      const auto rank = [](const Site& of) {
        return std::pair(of.failures, static_cast<double>(of.steps) / of.node.cores);
      };
      if (best == nullptr || rank(site) < rank(*best)) best = &site;
    }
    if (best == nullptr) return nullptr;
    ++best->steps;
    best->held_bytes += bytes;
    return {best, [this, bytes](Site* left) {
              const std::lock_guard lock(mutex_);
              --left->steps;
              left->held_bytes -= bytes;
            }};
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
    argv.insert(argv.end(), settings_.worker.begin(), settings_.worker.end());
    argv.push_back(folder);
    return argv;
  }

  Attempt Collect(Site& site, const fs::path& folder, const ProcessResult& srun, bool stopped,
                  bool silent) {
    std::optional<Attempt> attempt = ReadReply(folder);
    if (!attempt) {
      const std::string cause = silent ? "it stopped answering" : std::string(Trim(srun.err));
      // A worker that had started may only have been killed for its memory.
      if (!stopped) NoteFailure(site, cause, silent || srun.out.empty());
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
  const ClusterSettings settings_;
  Allocation allocation_;
  std::once_flag allocated_;
  mutable std::mutex mutex_;
  bool asked_ = false;
  std::vector<Site> sites_;  // Never resized once `asked_`.
  std::jthread allocator_;   // Last, so that it ends before the rest.
};

}  // namespace

std::shared_ptr<Executor> MakeExecutor(store::Store& store, ClusterSettings settings,
                                       const Environment& env) {
  return std::make_shared<SlurmExecutor>(store, std::move(settings), env);
}

}  // namespace kiln::engine::slurm
