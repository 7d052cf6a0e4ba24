#include "engine/timeline.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace kiln::engine {
namespace {

constexpr int kTraceVersion = 1;

long Microseconds(double seconds) { return std::lround(seconds * 1e6); }

nlohmann::json SpanEvent(const Span& span) {
  nlohmann::json event = {{"name", Label(span.work)},
                          {"cat", span.work.kind},
                          {"pid", 1},
                          {"tid", span.lane + 1},
                          {"ph", "X"},
                          {"ts", Microseconds(span.start)}};
  event["dur"] = Microseconds(span.end) - Microseconds(span.start);
  event["args"] = {{"id", span.id},
                   {"follows", span.follows},
                   {"subject", span.work.subject},
                   {"detail", span.work.detail},
                   {"outcome", span.outcome},
                   {"reason", span.reason},
                   {"node", span.node},
                   {"portable", span.portable},
                   {"input_bytes", span.work.input_bytes},
                   {"memory_bytes", span.memory_bytes},
                   {"cpu_seconds", span.cpu_seconds},
                   {"waited_seconds", span.start - span.asked}};
  return event;
}

nlohmann::json NameEvent(const char* what, int lane, const std::string& name) {
  return {{"name", what}, {"ph", "M"}, {"pid", 1}, {"tid", lane + 1}, {"args", {{"name", name}}}};
}

}  // namespace

std::string Label(const Work& work) {
  return fmt::format("{} {}{}", work.kind, work.subject,
                     work.detail.empty() ? "" : " (" + work.detail + ")");
}

std::string ToChromeTrace(const Timeline& timeline) {
  std::string text = fmt::format(R"({{"torchkiln_trace": {}, "traceEvents": [)", kTraceVersion);
  text += "\n" + NameEvent("process_name", -1, "torchkiln").dump();
  const auto add = [&](const nlohmann::json& event) {
    text += ",\n" + event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  std::set<int> lanes;
  for (const Span& span : timeline.spans) {
    if (lanes.insert(span.lane).second) {
      add(NameEvent("thread_name", span.lane,
                    span.lane < 0 ? "cache hits" : fmt::format("core {}", span.lane + 1)));
    }
    add(SpanEvent(span));
  }
  for (const MemorySample& sample : timeline.memory) {
    add({{"name", "memory"},
         {"ph", "C"},
         {"pid", 1},
         {"ts", Microseconds(sample.time)},
         {"args", {{"used_bytes", sample.used_bytes}, {"budget_bytes", sample.budget_bytes}}}});
  }
  return text + "\n]}\n";
}

}  // namespace kiln::engine
