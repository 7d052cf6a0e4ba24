#include "shim/context.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

#include "base/files.h"
#include "base/hash.h"

namespace kiln::shim {
namespace {

constexpr int kIoPriorityOfProcess =
    1;  // IOPRIO_WHO_PROCESS, which older systems have no header for.

std::string ShortDigest(const Strings& facts) {
  return HashBytes(Join(facts, "\n")).Hex().substr(0, 12);
}

Strings StatusLines(const Strings& status, std::initializer_list<std::string_view> names) {
  Strings lines;
  for (const std::string& line : status) {
    if (std::ranges::count(names, line.substr(0, line.find(':'))) != 0) lines.push_back(line);
  }
  return lines;
}

std::string InodeOf(const char* path) {
  struct stat status {};
  stat(path, &status);
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

// Not the limits on the stack and on open files, which make and uv raise for their own needs.
Strings UserAndLimits(const Strings& status) {
  Strings facts = StatusLines(status, {"Uid", "Gid"});
  for (const auto resource : {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NPROC}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    facts.push_back(std::to_string(limit.rlim_cur));
  }
  return facts;
}

Strings FilesAndPriorities(const Strings& status) {
  Strings facts =
      StatusLines(status, {"Umask", "Groups", "CapEff", "NoNewPrivs", "Seccomp", "Cpus_allowed"});
  facts.insert(
      facts.end(),
      {InodeOf("/"), InodeOf("/proc/self/ns/mnt"), TryReadFile("/proc/self/cgroup").value_or(""),
       fmt::format("{} {} {}", getpriority(PRIO_PROCESS, 0), sched_getscheduler(0),
                   syscall(SYS_ioprio_get, kIoPriorityOfProcess, 0))});
  return facts;
}

bool NamesJobserver(const std::string& flag) {
  return flag.starts_with("--jobserver-auth=") || flag.starts_with("--jobserver-fds=");
}

Strings MakeFlags(const Environment& env) { return Split(Lookup(env, "MAKEFLAGS"), ' '); }

}  // namespace

std::string OwnContext() {
  const Strings status = SplitLines(TryReadFile("/proc/self/status").value_or(""));
  return ShortDigest(UserAndLimits(status)) + "-" + ShortDigest(FilesAndPriorities(status));
}

Place PlaceFor(const std::string& start) {
  const std::string own = OwnContext();
  if (own == start) return Place::kServer;
  return Split(own, '-')[0] == Split(start, '-')[0] ? Place::kOwnProcess : Place::kCompiler;
}

int JobserverSize(const Environment& env) {
  const Strings flags = MakeFlags(env);
  const auto jobs =
      std::ranges::find_if(flags, [](const std::string& flag) { return flag.starts_with("-j"); });
  if (jobs == flags.end() || std::ranges::none_of(flags, NamesJobserver)) return 0;
  return std::max(0, std::atoi(jobs->c_str() + 2));
}

bool MayUseJobserver(const Strings& argv, const Environment& env) {
  const auto has = [&](std::string_view word) { return std::ranges::count(argv, word) != 0; };
  if (std::ranges::none_of(MakeFlags(env), NamesJobserver)) return false;
  if (has("--jobserver") || has("-jobserver")) return true;
  if (has("-c") || has("--compile") || has("-dc")) return false;
  // Objects can ask for LTO without a flag. Only a shared link is worth that risk, for its cache.
  return !has("-shared") ||
         std::ranges::any_of(argv, [](const std::string& word) { return Contains(word, "-flto"); });
}

Environment WithoutJobserver(Environment env) {
  Strings flags = MakeFlags(env);
  if (std::erase_if(flags, NamesJobserver) != 0) env["MAKEFLAGS"] = Join(flags, " ");
  return env;
}

}  // namespace kiln::shim
