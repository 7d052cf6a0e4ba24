#include "base/log.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "base/files.h"

namespace kiln::log {
namespace {

std::atomic<bool> verbose_enabled = false;
std::atomic<bool> quiet_enabled = false;
std::mutex stderr_mutex;
std::string status_line;
bool status_shown = false;
bool at_line_start = true;
bool terminal_shared = false;
int reserved_row = 0;

winsize TerminalSize() {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
  return known && size.ws_col > 1 && size.ws_row > 1 ? size : winsize{.ws_row = 24, .ws_col = 80};
}

// In one write, which the other program's cannot split. It leaves the cursor where it was (ESC 7
// and ESC 8), and keeps the row from scrolling with a margin (ESC [ r).
void DrawBottomRow() {
  const winsize size = TerminalSize();
  const pid_t in_front = tcgetpgrp(STDERR_FILENO);
  const int row = status_line.empty() || (in_front > 0 && in_front != getpgrp()) ? 0 : size.ws_row;
  std::string bytes;
  if (reserved_row != row && reserved_row != 0) bytes += "\0337\033[r\033[999;1H\033[K\0338";
  if (reserved_row != row && row != 0) {
    bytes += fmt::format("\033D\033[A\0337\033[1;{}r\0338", row - 1);
  }
  if (row != 0) {
    bytes += fmt::format("\0337\033[{};1H\033[m\033[K{}\0338", row,
                         status_line.substr(0, size.ws_col - 1));
  }
  reserved_row = row;
  WriteAll(STDERR_FILENO, bytes);
}

void Print(std::string_view text) {
  std::string bytes = status_shown ? "\r\x1b[K" : "";
  bytes += text;
  if (!text.empty()) at_line_start = text.back() == '\n';
  status_shown = at_line_start && !status_line.empty() && !terminal_shared;
  if (status_shown) bytes += status_line.substr(0, TerminalSize().ws_col - 1);
  WriteAll(STDERR_FILENO, bytes);
}

std::string Tagged(std::string_view tag, int color, std::string_view message) {
  if (message.empty()) return "";
  if (!UsesColor()) return fmt::format("{}: {}\n", tag, message);
  return fmt::format("\x1b[1;{}m{}:\x1b[0m {}\n", color, tag, message);
}

}  // namespace

void SetVerbose(bool verbose) { verbose_enabled = verbose; }
bool IsVerbose() { return verbose_enabled; }
void SetQuiet(bool quiet) { quiet_enabled = quiet; }

bool IsTerminal() {
  static const bool terminal = [] {
    const char* term = std::getenv("TERM");
    return isatty(STDERR_FILENO) != 0 && (term == nullptr || std::string_view(term) != "dumb");
  }();
  return terminal;
}

bool UsesColor() {
  const char* no_color = std::getenv("NO_COLOR");
  return IsTerminal() && (no_color == nullptr || *no_color == '\0');
}

void Raw(std::string_view text) {
  const std::lock_guard lock(stderr_mutex);
  Print(text);
}

void Info(std::string_view line) {
  if (!quiet_enabled) Raw(fmt::format("{}\n", line));
}

void Detail(std::string_view line) {
  if (verbose_enabled) Info(line);
}

void Note(std::string_view message) {
  if (!quiet_enabled) Raw(Tagged("note", 36, message));
}

void Warn(std::string_view message, std::string_view hint) {
  Raw(Tagged("warning", 33, message) + Tagged("hint", 36, hint));
}

void Fail(std::string_view message, std::string_view hint) {
  Raw(Tagged("error", 31, message) + Tagged("hint", 36, hint));
}

void SetStatus(std::string line) {
  if (!IsTerminal() || quiet_enabled) return;
  const std::lock_guard lock(stderr_mutex);
  status_line = std::move(line);
  terminal_shared ? DrawBottomRow() : Print("");
}

void ShareTerminal() {
  const std::lock_guard lock(stderr_mutex);
  terminal_shared = true;
  Print("");
}

}  // namespace kiln::log
