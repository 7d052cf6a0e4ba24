#include "engine/process_tree.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <string>

#include "base/files.h"
#include "base/text.h"

namespace kiln::engine {
namespace {

// Words that are no numbers give 0.
std::vector<std::uint64_t> NumbersIn(std::string_view text) {
  std::vector<std::uint64_t> numbers;
  for (const std::string& word : SplitAny(text)) {
    std::from_chars(word.data(), word.data() + word.size(), numbers.emplace_back());
  }
  return numbers;
}

std::map<pid_t, std::vector<pid_t>> ScanChildren() {
  std::map<pid_t, std::vector<pid_t>> children;
  std::error_code error;
  for (fs::directory_iterator at("/proc", error), end; !error && at != end; at.increment(error)) {
    const std::uint64_t pid = NumbersIn(at->path().filename().native()).at(0);
    if (pid != 0) children[ParentOf(static_cast<pid_t>(pid))].push_back(static_cast<pid_t>(pid));
  }
  return children;
}

bool KernelListsChildren() {
  static const bool lists =
      access(fmt::format("/proc/self/task/{}/children", getpid()).c_str(), R_OK) == 0;
  return lists;
}

}  // namespace

MemoryUse& MemoryUse::operator+=(const MemoryUse& other) {
  bytes += other.bytes;
  private_bytes += other.private_bytes;
  return *this;
}

pid_t ParentOf(pid_t pid) {
  // "12 (any name) S 1 ...", where 1 is the parent.
  const std::string stat = TryReadFile(fmt::format("/proc/{}/stat", pid)).value_or("");
  const auto fields = NumbersIn(std::string_view(stat).substr(stat.rfind(')') + 1, 24));
  return fields.size() > 1 ? static_cast<pid_t>(fields[1]) : 0;
}

MemoryUse MeasureProcess(pid_t pid) {
  static const std::uint64_t page = sysconf(_SC_PAGESIZE);
  // In pages: size, resident, resident and shared, ...
  const auto pages = NumbersIn(TryReadFile(fmt::format("/proc/{}/statm", pid)).value_or(""));
  if (pages.size() < 3) return {};
  return {pages[1] * page, (pages[1] - std::min(pages[1], pages[2])) * page};
}

ProcessTrees::ProcessTrees(bool scan) : scan_(scan || !KernelListsChildren()) {}

std::vector<pid_t> ProcessTrees::ChildrenOf(pid_t pid) {
  if (scan_) {
    if (!scanned_) scanned_ = ScanChildren();
    return std::move((*scanned_)[pid]);
  }
  std::vector<pid_t> children;
  std::error_code error;
  for (fs::directory_iterator at(fmt::format("/proc/{}/task", pid), error), end;
       !error && at != end; at.increment(error)) {
    for (const auto child : NumbersIn(TryReadFile(at->path() / "children").value_or(""))) {
      children.push_back(static_cast<pid_t>(child));
    }
  }
  return children;
}

MemoryUse ProcessTrees::Measure(pid_t root) {
  MemoryUse total = MeasureProcess(root);
  for (const pid_t child : ChildrenOf(root)) total += Measure(child);
  return total;
}

}  // namespace kiln::engine
