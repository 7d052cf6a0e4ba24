#include "cli/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <mutex>

#include "base/log.h"

namespace kiln::cli {
namespace {

void ShowProgress(const std::stop_token& stop, const engine::Engine& engine) {
  using namespace std::chrono_literals;
  const bool live = log::IsTerminal();
  std::mutex mutex;
  std::condition_variable_any sleep;
  std::unique_lock lock(mutex);
  std::string shown;
  int logged_done = -1;
  int quiet_rounds = 0;
  while (
      !sleep.wait_for(lock, stop, live ? 100ms : 2000ms, [&] { return stop.stop_requested(); })) {
    const engine::Progress progress = engine.progress();
    const std::string line = progress.current.empty() ? "" : FormatProgress(progress);
    if (live) {
      if (std::exchange(shown, line) != line) log::SetStatus(line);
    } else if (!line.empty() && (progress.done != logged_done || ++quiet_rounds >= 15)) {
      log::Info(line);  // Also while one long step runs, so that a log never looks hung.
      logged_done = progress.done;
      quiet_rounds = 0;
    }
  }
  log::SetStatus("");
}

}  // namespace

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
    : thread_(ShowProgress, std::cref(engine)) {}

}  // namespace kiln::cli
