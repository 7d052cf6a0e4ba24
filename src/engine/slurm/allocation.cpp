#include "engine/slurm/allocation.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <random>

#include "base/children.h"
#include "base/error.h"
#include "base/log.h"
#include "base/process.h"

namespace kiln::engine::slurm {
namespace {

constexpr double kControllerSeconds = 60;

long NumberAt(const std::string& text) { return std::strtol(text.c_str(), nullptr, 10); }

// "0-3,8" holds five.
int CountIds(std::string_view ranges) {
  long count = 0;
  for (const std::string& range : SplitAny(ranges, ",")) {
    const Strings ends = Split(range, '-');
    count += NumberAt(ends.back()) - NumberAt(ends.front()) + 1;
  }
  return static_cast<int>(count);
}

Environment SlurmEnvironment(const Environment& env) {
  Environment kept = env;
  std::erase_if(kept, [](const auto& entry) {
    const std::string& name = entry.first;
    const bool finds_cluster =
        name.starts_with("SLURM_CONF") || name == "SLURM_CLUSTERS" || name == "SLURM_JWT";
    return (name.starts_with("SLURM_") || name.starts_with("SRUN_")) && !finds_cluster;
  });
  return kept;
}

}  // namespace

std::vector<Node> ParseJobNodes(std::string_view description) {
  std::vector<Node> groups;
  for (const std::string& line : SplitLines(description)) {
    // "Nodes=n[1-2] CPU_IDs=0-3 Mem=8000 GRES="
    const Strings words = SplitAny(line);
    if (words.size() < 3 || !words[0].starts_with("Nodes=") || !words[1].starts_with("CPU_IDs=") ||
        !words[2].starts_with("Mem=")) {
      continue;
    }
    const std::uint64_t mebibytes = NumberAt(words[2].substr(4));
    groups.push_back(
        {words[0].substr(6), CountIds(words[1].substr(8)), mebibytes << 20, mebibytes > 1});
  }
  return groups;
}

Allocation::Allocation(const JobRequest& request, const Environment& env)
    : env_(SlurmEnvironment(env)), job_id_(Lookup(env, "SLURM_JOB_ID")) {
  for (const char* program : {"srun", "salloc", "scancel", "scontrol", "sinfo"}) {
    if (FindProgram(program, env_)) continue;
    throw InputError(fmt::format("--executor slurm needs {}, which is not on PATH", program),
                     "run it on a machine of the cluster, or leave --executor out");
  }
  if (!request.partition.empty()) options_.push_back("--partition=" + request.partition);
  if (!request.account.empty()) options_.push_back("--account=" + request.account);
  if (request.nodes != 0) options_.push_back(fmt::format("--nodes={}", request.nodes));
  if (!request.time.empty()) options_.push_back("--time=" + request.time);
  if (!job_id_.empty()) {
    if (!options_.empty()) log::Note("using Slurm job " + job_id_ + ", not " + ShellJoin(options_));
    return;
  }
  options_.insert(options_.end(), {"--exclusive", "--mem=0"});  // Whole nodes.

  // srun tries the request out without queueing, but knows salloc's defaults by other names.
  Command trial{
      .argv = {"srun", "--test-only"}, .env = env_, .timeout_seconds = kControllerSeconds};
  for (const auto& [name, value] : env_) {
    if (name.starts_with("SALLOC_")) (*trial.env)["SLURM_" + name.substr(7)] = value;
  }
  trial.argv.insert(trial.argv.end(), options_.begin(), options_.end());
  trial.argv.emplace_back("true");
  if (const ProcessResult result = RunProcess(trial); !result.ok()) {
    throw InputError(
        fmt::format("Slurm will not give {}: {}", ShellJoin(options_), Trim(result.err)),
        "see `sinfo`, and the --slurm-... options in --help");
  }
}

Allocation::~Allocation() {
  if (release_.empty()) return;
  // After Ctrl-C, or if Slurm does not answer, it stays the last command and runs as we exit.
  try {
    Ask(release_);
    children::SetLastCommand({});
  } catch (const std::exception&) {
    return;
  }
}

Strings Allocation::Ask(const Strings& argv) const {
  return SplitLines(RunChecked({.argv = argv, .env = env_, .timeout_seconds = kControllerSeconds}));
}

void Allocation::Allocate(const std::function<bool()>& should_stop) {
  // It is cancelled by name, so that a kill at any moment leaves no job, not even in the queue.
  const std::string name = fmt::format("torchkiln-{:08x}", std::random_device()());
  release_ = {FindProgram("scancel", env_).value_or("scancel"), "--name=" + name,
              fmt::format("--user={}", getuid())};
  children::SetLastCommand(release_);
  Command command{.argv = {"salloc", "--no-shell", "--no-kill", "--job-name=" + name},
                  .env = env_,
                  .merge_output = true,
                  .on_output = log::Raw,
                  .should_stop = should_stop};
  command.argv.insert(command.argv.end(), options_.begin(), options_.end());
  const ProcessResult result = RunProcess(command);
  constexpr std::string_view kGranted = "Granted job allocation ";
  const std::size_t at = result.out.find(kGranted);
  if (!result.ok() || at == std::string::npos) throw Error("Slurm granted no allocation");
  job_id_ = std::to_string(NumberAt(result.out.substr(at + kGranted.size())));
}

std::vector<Node> Allocation::Obtain(const std::function<bool()>& should_stop) {
  if (job_id_.empty()) Allocate(should_stop);
  std::vector<Node> nodes;
  for (const Node& group :
       ParseJobNodes(Join(Ask({"scontrol", "-d", "show", "job", job_id_}), "\n"))) {
    for (const std::string& name : Ask({"scontrol", "show", "hostnames", group.name})) {
      Node& node = nodes.emplace_back(group);
      node.name = name;
      if (node.memory_is_allotted) continue;
      const std::uint64_t free = NumberAt(Join(Ask({"sinfo", "-h", "-n", name, "-o", "%e"}), " "));
      node.memory_bytes = free != 0 ? free << 20 : static_cast<std::uint64_t>(node.cores) << 31;
    }
  }
  if (nodes.empty()) throw Error("Slurm job " + job_id_ + " has no nodes");
  return nodes;
}

}  // namespace kiln::engine::slurm
