#include "cli/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.h"

namespace kiln::cli {

std::string FormatProgress(const engine::Progress& progress) {
  std::string line = fmt::format(
      "[{}/{}] {} of {}, about {} left: {}", progress.done, progress.total,
      FormatSize(progress.memory_bytes), FormatSize(progress.memory_budget_bytes),
      progress.seconds_left < 10 ? fmt::format("{:.0f} s", std::ceil(progress.seconds_left))
                                 : FormatDuration(progress.seconds_left),
      progress.current);
  // A file name must not move the cursor.
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return line;
}

ProgressDisplay::ProgressDisplay(const engine::Engine& engine)
    : engine_(engine), ticker_([this] { return Show(); }) {}

ProgressDisplay::~ProgressDisplay() {
  ticker_.reset();
  log::SetStatus("");
}

double ProgressDisplay::Show() {
  const engine::Progress progress = engine_.progress();
  const std::string line = progress.current.empty() ? "" : FormatProgress(progress);
  if (log::IsTerminal()) {
    if (std::exchange(shown_, line) != line) log::SetStatus(line);
    return 0.1;
  }
  // Now and then also while one long step runs, so that a log never looks hung.
  if (!line.empty() && (progress.done != logged_done_ || ++quiet_rounds_ >= 15)) {
    log::Info(line);
    logged_done_ = progress.done;
    quiet_rounds_ = 0;
  }
  return 2;
}

}  // namespace kiln::cli
