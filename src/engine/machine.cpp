#include "engine/machine.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <thread>

#include "base/text.h"

namespace kiln::engine {
namespace {

// cgroup v1 writes "no limit" as a number near 2^63.
constexpr std::uint64_t kNoMemoryLimit = std::uint64_t{1} << 60;
// A step, its sandbox, what it starts, and the threads and shims that wait for it.
constexpr std::uint64_t kTasksPerStep = 16;

// nullopt for "max", "-1" and other words.
std::optional<std::uint64_t> LeadingNumber(std::string_view text) {
  text = Trim(text);
  std::uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return {};
  return number;
}

std::optional<std::uint64_t> NumberInFile(const fs::path& file) {
  return LeadingNumber(TryReadFile(file).value_or(""));
}

// From a table whose lines each start with a label.
std::optional<std::uint64_t> LabelledNumber(const std::string& table, const std::string& label) {
  const std::size_t at = ("\n" + table).find("\n" + label + " ");
  if (at == std::string::npos) return std::nullopt;
  return LeadingNumber(std::string_view(table).substr(at + label.size()));
}

std::optional<std::uint64_t> MemoryLimit(const fs::path& cgroup) {
  std::uint64_t limit = kNoMemoryLimit;
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    limit = std::min(limit, NumberInFile(cgroup / name).value_or(limit));
  }
  return limit < kNoMemoryLimit ? std::optional(limit) : std::nullopt;
}

std::uint64_t MemoryInUse(const fs::path& cgroup) {
  std::optional<std::uint64_t> used = NumberInFile(cgroup / "memory.current");
  const std::string prefix = used ? "" : "total_";  // In v1 only these count subgroups.
  if (!used) used = NumberInFile(cgroup / "memory.usage_in_bytes");
  const std::string table = TryReadFile(cgroup / "memory.stat").value_or("");
  const std::uint64_t cache = LabelledNumber(table, prefix + "inactive_file").value_or(0) +
                              LabelledNumber(table, prefix + "active_file").value_or(0);
  return std::max(used.value_or(0), cache) - cache;
}

// In cores, rounded up.
std::optional<std::uint64_t> CpuQuota(const fs::path& cgroup) {
  const Strings both = SplitAny(TryReadFile(cgroup / "cpu.max").value_or(""));
  const bool v2 = both.size() == 2;
  const auto quota = v2 ? LeadingNumber(both[0]) : NumberInFile(cgroup / "cpu.cfs_quota_us");
  const auto period = v2 ? LeadingNumber(both[1]) : NumberInFile(cgroup / "cpu.cfs_period_us");
  if (!quota || !period || *period == 0) return std::nullopt;
  return (*quota + *period - 1) / *period;
}

int AtLeastOne(std::uint64_t count) {
  return static_cast<int>(std::clamp<std::uint64_t>(count, 1, std::numeric_limits<int>::max()));
}

}  // namespace

Machine::Machine(const fs::path& root) : proc_(root / "proc") {
  // Lines read "4:memory:/docker/ab" in v1 and "0::/user.slice" in v2. A container often has its
  // own group mounted as the top, so every ancestor that exists is looked at.
  for (const std::string& line : SplitLines(TryReadFile(proc_ / "self/cgroup").value_or(""))) {
    const Strings fields = Split(line, ':');
    if (fields.size() < 3) continue;
    const std::string path = Join({fields.begin() + 2, fields.end()}, ":");
    fs::path folder = root / "sys/fs/cgroup" / fields[1];
    for (const std::string& part : SplitAny("./" + path, "/")) {
      folder /= part;
      std::error_code error;
      if (!fs::is_directory(folder, error)) break;
      cgroups_.push_back(folder);
      if (MemoryLimit(folder)) memory_cgroups_.push_back(folder);
    }
  }
}

int Machine::Cores() const {
  cpu_set_t set;
  std::uint64_t cores = sched_getaffinity(0, sizeof(set), &set) == 0
                            ? static_cast<unsigned>(CPU_COUNT(&set))
                            : std::thread::hardware_concurrency();
  for (const fs::path& cgroup : cgroups_) cores = std::min(cores, CpuQuota(cgroup).value_or(cores));
  return AtLeastOne(cores);
}

int Machine::StepsWithinProcessLimit() const {
  std::uint64_t steps = std::numeric_limits<int>::max();
  for (const fs::path& cgroup : cgroups_) {
    const std::optional<std::uint64_t> limit = NumberInFile(cgroup / "pids.max");
    if (!limit) continue;
    const std::uint64_t used = std::min(*limit, NumberInFile(cgroup / "pids.current").value_or(0));
    steps = std::min(steps, (*limit - used) / kTasksPerStep);
  }
  return AtLeastOne(steps);
}

std::uint64_t Machine::FreeMemoryBytes() const {
  const auto kib = LabelledNumber(TryReadFile(proc_ / "meminfo").value_or(""), "MemAvailable:");
  std::uint64_t free = kib ? *kib * 1024 : kNoMemoryLimit;
  for (const fs::path& cgroup : memory_cgroups_) {
    const std::uint64_t limit = MemoryLimit(cgroup).value_or(kNoMemoryLimit);
    free = std::min(free, limit - std::min(limit, MemoryInUse(cgroup)));
  }
  return free;
}

std::uint64_t Machine::OutOfMemoryKills() const {
  return LabelledNumber(TryReadFile(proc_ / "vmstat").value_or(""), "oom_kill").value_or(0);
}

}  // namespace kiln::engine
