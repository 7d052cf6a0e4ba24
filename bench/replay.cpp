// Replays the trace of a cold build through the real scheduler, on machines of other sizes. This is
// a simulation: each step takes the CPU time that it took, and nothing runs. See docs/slurm.md.
//
//   replay_trace TRACE LOCAL_CORES OVERHEAD_SECONDS CLUSTER_CORES...
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/files.h"
#include "engine/scheduler.h"
#include "engine/slurm/slurm_executor.h"

namespace kiln::engine {
namespace {

constexpr std::uint64_t kBytesPerCore = std::uint64_t{4} << 30;

struct TracedStep {
  std::uint64_t id = 0;  // 0 in a trace without edges.
  std::vector<std::uint64_t> follows;
  std::string subject;
  std::string arch;  // Empty for work on the host's side.
  bool portable = false;
  double asked = 0;
  double start = 0;
  double end = 0;
  Demand demand;
  double cpu_seconds = 0;
  std::vector<std::size_t> followers;
  int waits_for = 0;
};

std::vector<TracedStep> ReadTasks(const fs::path& file) {
  const nlohmann::json trace = nlohmann::json::parse(ReadFile(file));
  std::vector<TracedStep> tasks;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event.at("ph") != "X") continue;
    const nlohmann::json& args = event.at("args");
    if (args.at("outcome") == "cached") continue;
    // A step that was stopped or killed is only a link in the chain: a larger machine has room.
    const bool counts = args.at("outcome") != "stopped" && args.at("outcome") != "killed";
    const std::string detail = args.at("detail");
    const double start = event.at("ts").get<double>() / 1e6;
    const double seconds = counts ? event.at("dur").get<double>() / 1e6 : 0;
    const std::size_t digits = std::min(detail.size(), detail.find_first_of("0123456789"));
    tasks.push_back(
        {args.value("id", std::uint64_t{0}),
         args.value("follows", std::vector<std::uint64_t>()),
         args.at("subject"),
         detail.substr(digits),
         args.at("portable"),
         start - args.at("waited_seconds").get<double>(),
         start,
         start + seconds,
         {.kind = event.at("cat"), .seconds = seconds, .memory_bytes = args.at("memory_bytes")},
         counts ? args.value("cpu_seconds", 0.0) : 0});
  }
  std::ranges::sort(tasks, {}, &TracedStep::asked);
  return tasks;
}

// Steps that shared a core ran for longer than they would on their own. Gives each its CPU time,
// and scales what has none by the same average, which it returns.
double DiscountContention(std::vector<TracedStep>& tasks) {
  double cpu = 0;
  double wall = 0;
  for (const TracedStep& task : tasks) {
    cpu += task.cpu_seconds;
    if (task.cpu_seconds > 0) wall += task.demand.seconds;
  }
  const double pace = cpu < wall ? cpu / wall : 1;
  for (TracedStep& task : tasks) {
    double& seconds = task.demand.seconds;
    seconds = task.cpu_seconds > 0 ? std::min(seconds, task.cpu_seconds) : pace * seconds;
  }
  return pace;
}

// For a trace without edges, a step is taken to need what had ended when it was asked for, within
// its source and architecture; fatbinary needs every architecture, and a link every source.
bool SeemsToNeed(const TracedStep& later, const TracedStep& earlier) {
  if (earlier.end > later.asked + 1e-5) return false;
  if (later.demand.kind == "link") return earlier.demand.kind != "link";
  return later.subject == earlier.subject &&
         (later.arch == earlier.arch || later.demand.kind == "fatbinary");
}

void Connect(std::vector<TracedStep>& tasks) {
  std::map<std::uint64_t, std::size_t> by_id;
  for (std::size_t later = 0; later < tasks.size(); ++later) {
    const auto connect = [&](std::size_t earlier) {
      tasks[earlier].followers.push_back(later);
      ++tasks[later].waits_for;
    };
    for (const std::uint64_t id : tasks[later].follows) {
      if (by_id.contains(id)) connect(by_id[id]);
    }
    for (std::size_t earlier = 0; tasks[later].id == 0 && earlier < later; ++earlier) {
      if (SeemsToNeed(tasks[later], tasks[earlier])) connect(earlier);
    }
    by_id[tasks[later].id] = later;
  }
  for (auto task = tasks.rbegin(); task != tasks.rend(); ++task) {
    for (const std::size_t follower : task->followers) {
      const Demand& next = tasks[follower].demand;
      task->demand.seconds_after =
          std::max(task->demand.seconds_after, next.seconds + next.seconds_after);
    }
  }
}

// Time before the last step in which none ran, such as a build script's own. No core shortens it.
double SerialSeconds(std::vector<TracedStep> tasks) {
  std::ranges::sort(tasks, {}, &TracedStep::start);
  double idle = 0;
  double busy_until = 0;
  for (const TracedStep& task : tasks) {
    idle += std::max(0.0, task.start - busy_until);
    busy_until = std::max(busy_until, task.end);
  }
  return idle;
}

bool Travels(const TracedStep& task) {
  return task.portable && task.demand.seconds >= slurm::ClusterSettings().threshold_seconds;
}

double Replay(std::vector<TracedStep> tasks, int local_cores, int cluster_cores, double overhead) {
  std::array<Scheduler, 2> pools = {Scheduler(local_cores, local_cores * kBytesPerCore),
                                    Scheduler(cluster_cores, cluster_cores * kBytesPerCore)};
  std::map<std::pair<int, Scheduler::Id>, std::size_t> submitted;
  std::set<std::tuple<double, int, Scheduler::Id>> endings;
  double now = 0;
  const auto submit = [&](std::size_t index) {
    const int pool = cluster_cores > 0 && Travels(tasks[index]) ? 1 : 0;
    submitted[{pool, pools[pool].Submit(tasks[index].demand, now)}] = index;
  };
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    if (tasks[index].waits_for == 0) submit(index);
  }
  for (;;) {
    for (const int pool : {0, 1}) {
      for (const Scheduler::Id id : pools[pool].Admit(now)) {
        endings.emplace(now + tasks[submitted[{pool, id}]].demand.seconds + pool * overhead, pool,
                        id);
      }
    }
    if (endings.empty()) return now;
    const auto [end, pool, id] = endings.extract(endings.begin()).value();
    now = end;
    pools[pool].Remove(id);
    for (const std::size_t follower : tasks[submitted[{pool, id}]].followers) {
      if (--tasks[follower].waits_for == 0) submit(follower);
    }
  }
}

void PrintCurve(const Strings& arguments) {
  std::vector<TracedStep> tasks = ReadTasks(arguments[0]);
  const double pace = DiscountContention(tasks);
  Connect(tasks);
  const int local_cores = std::max(1, std::stoi(arguments[1]));
  const double serial = pace * SerialSeconds(tasks);
  std::array<double, 2> work{};
  double longest = 0;
  for (const TracedStep& task : tasks) {
    work[Travels(task) ? 1 : 0] += task.demand.seconds;
    longest = std::max(longest, task.demand.seconds + task.demand.seconds_after);
  }
  fmt::print(
      "Simulation of {} tasks: {:.1f} s can travel, {:.1f} s stay here, {:.1f} s are serial; "
      "the longest path is {:.1f} s.\n\n",
      tasks.size(), work[1], work[0], serial, longest);
  fmt::print("| Cores | On a cluster, beside {} here | All on one machine |\n|---|---|---|\n",
             local_cores);
  for (std::size_t i = 3; i < arguments.size(); ++i) {
    const int cores = std::max(1, std::stoi(arguments[i]));
    fmt::print("| {} | {:.1f} s | {:.1f} s |\n", cores,
               serial + Replay(tasks, local_cores, cores, std::stod(arguments[2])),
               serial + Replay(tasks, cores, 0, 0));
  }
}

}  // namespace
}  // namespace kiln::engine

int main(int argc, char** argv) {
  if (argc < 5) {
    fmt::print(stderr, "usage: replay_trace TRACE LOCAL_CORES OVERHEAD_SECONDS CLUSTER_CORES...\n");
    return 2;
  }
  try {
    kiln::engine::PrintCurve({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 2;
  }
}
