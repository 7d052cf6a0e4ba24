#include "cli/session.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "cli/report.h"
#include "engine/machine.h"
#include "engine/slurm/slurm_executor.h"
#include "shim/context.h"
#include "store/backend.h"

namespace kiln::cli {
namespace {

int ChooseJobs(const SessionOptions& options, const Environment& env) {
  const std::string variable(Trim(Lookup(env, "MAX_JOBS")));
  int jobs = options.jobs;
  std::string given = fmt::format("-j {}", jobs);
  // An outer torchkiln raises it for build systems, not for us.
  if (jobs == 0 && !variable.empty() && variable != Lookup(env, "TORCHKILN_SHIM_JOBS")) {
    given = "MAX_JOBS=" + variable;
    const char* end = variable.data() + variable.size();
    if (const auto parsed = std::from_chars(variable.data(), end, jobs);
        parsed.ec != std::errc() || parsed.ptr != end) {
      jobs = -1;
    }
  }
  if (jobs < 0 || jobs > kMaxJobs) {
    throw InputError(given + " is not a number of jobs",
                     fmt::format("give a whole number from 1 to {}", kMaxJobs));
  }
  if (jobs != 0) return jobs;
  const int own = options.default_jobs;
  const int of_make = shim::JobserverSize(env);
  return of_make == 0 ? own : std::min(of_make, own != 0 ? own : engine::Machine().Cores());
}

std::uint64_t ChooseMemory(const SessionOptions& options) {
  return options.memory.empty() ? options.default_memory_bytes : ParseBudget(options.memory);
}

store::StoreOptions TakeStoreOptions(const SessionOptions& options, Environment& env) {
  const std::string address = options.remote_cache.empty()
                                  ? std::string(Trim(Lookup(env, "TORCHKILN_REMOTE_CACHE")))
                                  : options.remote_cache;
  // Any word but a clear no, since writing by mistake is the worse error.
  const std::string read_only = ToLower(Lookup(env, "TORCHKILN_REMOTE_READ_ONLY"));
  store::StoreOptions chosen{
      store::SizeLimit(env), address.empty() ? nullptr : store::OpenBackend(address, env),
      options.remote_read_only || !(read_only.empty() || read_only == "0" || read_only == "false")};
  for (const std::string& name : store::CredentialVariables(address)) {
    env.erase(name);
    unsetenv(name.c_str());
  }
  return chosen;
}

std::shared_ptr<engine::Executor> ChooseCluster(const SessionOptions& options, store::Store& store,
                                                const Environment& env) {
  const engine::slurm::JobRequest& request = options.slurm;
  if (options.executor.empty() || options.executor == "local") {
    if (request.nodes == 0 &&
        (request.partition + request.account + request.time + options.slurm_threshold).empty()) {
      return nullptr;
    }
    throw InputError("the --slurm-... options need --executor slurm", "add it, or leave them out");
  }
  if (options.executor != "slurm") {
    throw InputError(fmt::format("there is no executor '{}'", options.executor),
                     "give local or slurm");
  }
  engine::slurm::ClusterSettings chosen{.request = request,
                                        .worker = {fs::read_symlink("/proc/self/exe"), "worker"}};
  if (const std::string& text = options.slurm_threshold; !text.empty()) {
    char* end = nullptr;
    chosen.threshold_seconds = std::strtod(text.c_str(), &end);
    if (*end != '\0' || !(chosen.threshold_seconds >= 0)) {
      throw InputError("--slurm-threshold " + text + " is not a number of seconds",
                       "give one such as 0.5");
    }
  }
  return engine::slurm::MakeExecutor(store, std::move(chosen), env);
}

// "90", "45m", "5.5h" or "1h30m", in seconds.
double ParseTimeLimit(const std::string& text) {
  const std::string plain = ToLower(Trim(text));
  double seconds = 0;
  for (const char* at = plain.c_str(); *at != '\0' && seconds >= 0;) {
    char* end = nullptr;
    const double number = std::strtod(at, &end);
    const int unit = *end == 'h' ? 3600 : *end == 'm' ? 60 : 1;
    const bool has_unit = unit != 1 || *end == 's';
    // After hours, a bare number could mean minutes.
    const bool whole = has_unit || (*end == '\0' && at == plain.c_str());
    seconds = end != at && whole && number >= 0 ? seconds + number * unit : -1;
    at = has_unit ? end + 1 : end;
  }
  if (seconds > 0) return seconds;
  throw InputError(fmt::format("--time-limit: '{}' is not a length of time", text),
                   "write it like 90s, 50m or 5h30m");
}

// Found out now, not after an hour's build.
fs::path CheckedOutputFile(std::string_view option, const std::string& name) {
  if (name.empty()) return {};
  fs::path path = Absolute(name);
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (fs::is_directory(path, error) || access(path.parent_path().c_str(), W_OK | X_OK) != 0) {
    throw InputError(fmt::format("{} cannot write {}", option, path.string()),
                     "name a file in a folder that you can write to");
  }
  return path;
}

// Each waiting compile holds a socket and each running step four descriptors, which on a large
// machine passes the usual soft limit of 1024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1 << 15));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

std::uint64_t ParseBudget(const std::string& text) {
  const std::uint64_t bytes = ParseSize(text);
  if (bytes < (1 << 20)) {
    throw InputError(fmt::format("a memory budget of '{}' is {}, too little to build in", text,
                                 FormatSize(bytes)),
                     "give a unit, such as 3500M or 8G");
  }
  return bytes;
}

void SessionOptions::AddTo(std::vector<Option>& options) {
  AddGroup(options, "Time and memory",
           {{"-j,--jobs", "N", "Steps to run at once (default: MAX_JOBS, else every core)", &jobs},
            {"--memory", "SIZE", "Memory for the whole build, such as 8G (default: what is free)",
             &memory},
            {"--time-limit", "TIME", "Stop after, say, 50m, with the finished steps in the cache",
             &time_limit}});
  AddGroup(options, "Messages and reports",
           {{"-v,--verbose", "", "Say more, such as why each step was not in the cache", &verbose},
            {"-q,--quiet", "", "Print only results, warnings and errors", &quiet},
            {"--trace", "FILE", "Write the build's timeline, for Perfetto", &trace},
            {"--report", "FILE.html", "Write a page that shows where the time and the memory went",
             &report}});
  AddGroup(options, "Shared cache",
           {{"--remote-cache", "URL",
             "Share results through file://, http(s):// or s3:// (default: TORCHKILN_REMOTE_CACHE)",
             &remote_cache},
            {"--remote-read-only", "", "Read from the remote cache, but never write to it",
             &remote_read_only}});
  AddGroup(
      options, "Clusters",
      {{"--executor", "local|slurm", "Where heavy steps run (default: local)", &executor},
       {"--slurm-partition", "NAME", "The partition to take nodes from", &slurm.partition},
       {"--slurm-account", "NAME", "The account to charge", &slurm.account},
       {"--slurm-nodes", "N", "How many nodes to take (default: 1)", &slurm.nodes},
       {"--slurm-time", "TIME", "The allocation's time limit, as salloc takes it", &slurm.time},
       {"--slurm-threshold", "SECONDS", "Keep shorter steps on this machine (default: 2)",
        &slurm_threshold}});
}

Session::Session(const SessionOptions& options, Environment& env)
    : trace_(CheckedOutputFile("--trace", options.trace)),
      report_(CheckedOutputFile("--report", options.report)),
      store_(store::DefaultRoot(env), TakeStoreOptions(options, env)),
      engine_(store_, {.jobs = ChooseJobs(options, env),
                       .memory_bytes = ChooseMemory(options),
                       .keep_timeline = !trace_.empty() || !report_.empty(),
                       .cluster = ChooseCluster(options, store_, env)}),
      display_(std::in_place, engine_) {
  if (options.verbose) log::SetVerbose(true);
  if (!options.time_limit.empty()) SetTimeLimit(ParseTimeLimit(options.time_limit));
  log::SetQuiet(options.quiet && !options.verbose);
  RaiseDescriptorLimit();
  log::Detail(fmt::format("{} jobs, {} of memory, store {}", engine_.jobs(),
                          FormatSize(engine_.memory_budget_bytes()), store_.root().string()));
}

Session::~Session() {
  display_.reset();
  try {
    if (!trace_.empty())
      WriteFileAtomically(trace_, engine::ToChromeTrace(engine_.accounts().timeline()));
    if (report_.empty()) return;
    WriteFileAtomically(report_,
                        RenderReport(engine_.accounts().timeline(), engine_.totals(), Elapsed()));
  } catch (const Error& error) {
    log::Warn(error.what());
  }
}

double Session::Elapsed() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

engine::Totals Session::totals() const {
  engine::Totals totals = engine_.totals();
  totals.run += elsewhere_.run;
  totals.cached += elsewhere_.cached;
  totals.fallback += elsewhere_.fallback;
  return totals;
}

std::string Session::Finish(const engine::Totals& elsewhere) {
  display_.reset();
  elsewhere_ = elsewhere;
  const engine::Totals totals = this->totals();
  return fmt::format("in {}: {} step{} run, {} cached{}, peak {}", FormatDuration(Elapsed()),
                     totals.run, totals.run == 1 ? "" : "s", totals.cached,
                     totals.fallback == 0 ? "" : fmt::format(", {} fallback", totals.fallback),
                     FormatSize(totals.peak_memory_bytes));
}

}  // namespace kiln::cli
