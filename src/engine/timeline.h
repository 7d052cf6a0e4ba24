#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/step.h"

namespace kiln::engine {

// One stretch of work on one core, or one hit in the cache. Times are seconds from the start.
struct Span {
  Work work;
  std::uint64_t id = 0;                // 0 for a hit.
  std::vector<std::uint64_t> follows;  // The spans that it had to wait for.
  // "ran", "failed", "stopped" to make room, "killed" from outside, "computed" by us, or "cached".
  std::string outcome;
  std::string reason;     // Why it was not in the cache.
  std::string node;       // Empty for this machine.
  int lane = 0;           // Spans of one lane never overlap. -1 for hits.
  bool portable = false;  // A closed step, which any executor may run.
  double asked = 0;
  double start = 0;
  double end = 0;
  double cpu_seconds = 0;
  std::uint64_t memory_bytes = 0;
  std::string output;  // The start of what it printed, if it failed.
};

struct MemorySample {
  double time = 0;
  std::uint64_t used_bytes = 0;
  std::uint64_t budget_bytes = 0;
};

struct Timeline {
  std::vector<Span> spans;
  std::vector<MemorySample> memory;
  // What callers have noted for the report.
  std::uint64_t unpruned_bytes = 0;
  std::uint64_t pruned_bytes = 0;
  std::string findings;
};

// "cicc csrc/norm.cu (sm_90)"
std::string Label(const Work& work);

// In the JSON form of the Trace Event Format, which Perfetto and chrome://tracing open.
std::string ToChromeTrace(const Timeline& timeline);

}  // namespace kiln::engine
