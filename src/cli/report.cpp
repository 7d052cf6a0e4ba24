#include "cli/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <vector>

#include "base/embedded.h"

namespace kiln::cli {
namespace {

using engine::Span;
using engine::Timeline;

constexpr std::size_t kMostReportRows = 20;
constexpr double kChartLeft = 70;
constexpr double kChartWidth = 1000;

// Browsers show bytes that are not UTF-8 as U+FFFD, so only markup needs care.
std::string Html(std::string_view text) {
  std::string html;
  for (const char c : text) {
    html +=
        Contains("&<>\"'", {&c, 1}) ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return html;
}

std::string Section(std::string_view title, std::string_view html) {
  return fmt::format("<h2>{}</h2>\n{}\n", Html(title),
                     html.empty() ? "<p class=more>None.</p>" : html);
}

std::string Table(const Strings& heads, const std::vector<Strings>& rows,
                  std::string_view style = "") {
  if (rows.empty()) return "";
  const auto line = [](const Strings& cells, std::string_view tag) {
    std::string html = "<tr>";
    for (const std::string& cell : cells) html += fmt::format("<{0}>{1}</{0}>", tag, Html(cell));
    return html + "</tr>\n";
  };
  std::string html = fmt::format("<table class=\"{}\">{}", style, line(heads, "th"));
  for (std::size_t i = 0; i < std::min(rows.size(), kMostReportRows); ++i)
    html += line(rows[i], "td");
  html += "</table>";
  if (rows.size() <= kMostReportRows) return html;
  return html + fmt::format("<p class=more>And {} more.</p>", rows.size() - kMostReportRows);
}

struct SpanGroup {
  std::string name;
  int count = 0;
  double seconds = 0;
  std::uint64_t memory_bytes = 0;
  const Span* longest = nullptr;
};

// The costliest first. Spans without a name are left out.
std::vector<SpanGroup> GroupSpans(const Timeline& timeline,
                                  const std::function<std::string(const Span&)>& name_of) {
  const auto length = [](const Span& span) { return span.end - span.start; };
  std::map<std::string, SpanGroup> by_name;
  for (const Span& span : timeline.spans) {
    const std::string name = name_of(span);
    if (span.lane < 0 || name.empty()) continue;
    SpanGroup& group =
        by_name.try_emplace(name, SpanGroup{.name = name, .longest = &span}).first->second;
    ++group.count;
    group.seconds += length(span);
    group.memory_bytes = std::max(group.memory_bytes, span.memory_bytes);
    if (length(span) > length(*group.longest)) group.longest = &span;
  }
  std::vector<SpanGroup> groups;
  groups.reserve(by_name.size());
  for (const auto& [name, group] : by_name) groups.push_back(group);
  std::ranges::stable_sort(groups, std::greater(), &SpanGroup::seconds);
  return groups;
}

double ChartX(double time, double seconds) { return kChartLeft + kChartWidth * time / seconds; }

// `marks` over a grid of round times.
std::string Chart(std::string_view label, double seconds, double height, const std::string& marks) {
  double step = std::pow(10, std::floor(std::log10(seconds / 2)));
  if (seconds / step > 10) step *= 2;
  std::string svg =
      fmt::format(R"(<svg role="img" aria-label="{}" viewBox="0 -8 1100 {}">)", label, height + 30);
  for (int tick = 0; tick * step <= seconds; ++tick) {
    svg += fmt::format(
        R"(<line x1="{0:.1f}" x2="{0:.1f}" y2="{1}"/><text x="{0:.1f}" y="{1}" dy="16" text-anchor="middle">{2:g} s</text>)",
        ChartX(tick * step, seconds), height, tick * step);
  }
  return svg + marks + "</svg>";
}

std::string ChartLabel(double y, std::string_view text) {
  return fmt::format(R"(<text x="{}" y="{:.1f}" dy="4" text-anchor="end">{}</text>)",
                     kChartLeft - 8, y, text);
}

std::string CoresChart(const Timeline& timeline, double seconds) {
  constexpr std::array kColors = {"#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#76b7b2",
                                  "#edc948", "#ff9da7", "#9c755f", "#bab0ac"};
  std::map<std::string, const char*> colors;
  std::string key;
  for (const SpanGroup& kind :
       GroupSpans(timeline, [](const Span& span) { return span.work.kind; })) {
    const char* color = kColors[std::min(colors.size(), kColors.size() - 1)];
    colors[kind.name] = color;
    key += fmt::format(R"(<span><i style="background:{}"></i>{} {}</span> )", color,
                       Html(kind.name), FormatDuration(kind.seconds));
  }
  if (colors.empty()) return "<p class=more>No step had to run.</p>";
  const int lanes = std::ranges::max(timeline.spans, {}, &Span::lane).lane + 1;
  const double row = std::clamp(600.0 / lanes, 2.0, 28.0);
  std::string marks;
  for (int lane = 0; lane < lanes; lane += static_cast<int>(std::ceil(14 / row))) {
    marks += ChartLabel((lane + 0.5) * row, fmt::format("core {}", lane + 1));
  }
  for (const Span& span : timeline.spans) {
    const double width = ChartX(span.end, seconds) - ChartX(span.start, seconds);
    if (span.lane < 0 || width < 0.05) continue;
    const bool lost = span.outcome != "ran" && span.outcome != "computed";
    marks += fmt::format(
        "<rect x=\"{:.2f}\" y=\"{:.1f}\" width=\"{:.2f}\" height=\"{:.1f}\" "
        "fill=\"{}\"{}><title>{}\n{} {}{}\n{}</title></rect>\n",
        ChartX(span.start, seconds), span.lane * row, width > 2 ? width - 0.7 : width, row * 0.9,
        colors[span.work.kind], lost ? " class=\"lost\"" : "", Html(engine::Label(span.work)),
        span.outcome, FormatDuration(span.end - span.start),
        span.node.empty() ? "" : " on " + Html(span.node), Html(span.reason));
  }
  return fmt::format("<p class=key>{}</p>{}", key,
                     Chart("Steps on each core over time", seconds, lanes * row, marks));
}

std::string MemoryChart(const Timeline& timeline, double seconds) {
  if (timeline.memory.empty()) return "";
  constexpr double kHeight = 160;
  using Sample = engine::MemorySample;
  const std::uint64_t peak = std::ranges::max(timeline.memory, {}, &Sample::used_bytes).used_bytes;
  const std::uint64_t budget =
      std::ranges::max(timeline.memory, {}, &Sample::budget_bytes).budget_bytes;
  // A budget far above the peak would flatten the curve.
  const bool shows_budget = budget / 5 < peak;
  const std::uint64_t top = shows_budget ? std::max(peak, budget) : peak;
  const auto steps = [&](std::uint64_t Sample::*field) {
    std::string path;
    for (const Sample& sample : timeline.memory) {
      path += fmt::format(
          "{}{:.1f}{}{:.1f}", path.empty() ? "M" : "H", ChartX(sample.time, seconds),
          path.empty() ? " " : "V",
          kHeight * (1 - static_cast<double>(sample.*field) / static_cast<double>(top)));
    }
    return path + fmt::format("H{}", ChartX(seconds, seconds));
  };
  std::string marks = ChartLabel(0, FormatSize(top)) + ChartLabel(kHeight, "0") +
                      fmt::format(R"(<path class="used" d="{}V{}H{}Z"/>)",
                                  steps(&Sample::used_bytes), kHeight, kChartLeft);
  if (shows_budget)
    marks += fmt::format(R"(<path class="budget" d="{}"/>)", steps(&Sample::budget_bytes));
  return fmt::format("<p>The budget was {}{}.</p>{}", FormatSize(budget),
                     shows_budget ? " (dashed)" : ", far above this chart",
                     Chart("Memory over time", seconds, kHeight, marks));
}

std::string SourcesTable(const Timeline& timeline) {
  std::vector<Strings> rows;
  for (const SpanGroup& source :
       GroupSpans(timeline, [](const Span& span) { return span.work.subject; })) {
    const Span& longest = *source.longest;
    rows.push_back(
        {source.name, FormatDuration(source.seconds), FormatSize(source.memory_bytes),
         fmt::format("{} {}", longest.work.kind, FormatDuration(longest.end - longest.start))});
  }
  return Table({"Source", "Core time", "Largest step", "Longest step"}, rows);
}

std::string ReasonsTable(const Timeline& timeline) {
  std::vector<Strings> rows;
  const auto reason = [](const Span& span) {
    return span.outcome == "ran" || span.outcome == "failed" ? span.reason : "";
  };
  for (const SpanGroup& group : GroupSpans(timeline, reason)) {
    rows.push_back({group.name, std::to_string(group.count), FormatDuration(group.seconds),
                    engine::Label(group.longest->work)});
  }
  return Table({"Reason", "Steps", "Core time", "Such as"}, rows, "words");
}

std::string Savings(const Timeline& timeline, const engine::Totals& totals) {
  std::string html = fmt::format("<p>The cache answered {} of {} steps.", totals.cached,
                                 totals.cached + totals.run);
  if (totals.saved_seconds > 0)
    html += fmt::format(" They had taken {} of core time.", FormatDuration(totals.saved_seconds));
  if (timeline.unpruned_bytes == timeline.pruned_bytes)
    return html + "</p><p>Nothing was pruned.</p>";
  return html + fmt::format("</p><p>Pruning cut what the compilers had to parse from {} to {}.</p>",
                            FormatSize(timeline.unpruned_bytes), FormatSize(timeline.pruned_bytes));
}

std::string FailedSteps(const Timeline& timeline) {
  std::string html;
  for (const Span& span : timeline.spans) {
    if (span.output.empty()) continue;
    html +=
        fmt::format("<p>{}</p><pre>{}</pre>", Html(engine::Label(span.work)), Html(span.output));
  }
  return html.empty() ? "" : Section("Steps that failed", html);
}

}  // namespace

std::string RenderReport(const Timeline& timeline, const engine::Totals& totals, double seconds) {
  seconds = std::max(seconds, 0.001);
  std::string html = "<dl>";
  const auto figure = [&](std::string_view name, const auto& value) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  };
  figure("Time", FormatDuration(seconds));
  figure("Steps run", totals.run);
  figure("Cached", totals.cached);
  figure("Fallbacks", totals.fallback);
  figure("Peak memory", FormatSize(totals.peak_memory_bytes));
  html += "</dl>\n" + FailedSteps(timeline);
  html += Section("Timeline by core", CoresChart(timeline, seconds));
  html += Section("Memory", MemoryChart(timeline, seconds));
  html += Section("Costliest sources", SourcesTable(timeline));
  html += Section("What was saved", Savings(timeline, totals));
  html += Section("Why steps had to run", ReasonsTable(timeline));
  html += Section("Findings of the audit",
                  timeline.findings.empty() ? "" : "<pre>" + Html(timeline.findings) + "</pre>");
  return ReplaceAll(Embedded("cli/data/report.html"), "<!-- sections -->", html);
}

}  // namespace kiln::cli
