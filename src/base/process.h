#pragma once

#include <poll.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

namespace kiln {

struct Command {
  Strings argv;                    // A bare argv[0] is looked up on the PATH of `env`.
  fs::path cwd;                    // Empty: ours.
  std::optional<Environment> env;  // Absent: ours.
  std::string input;               // Its standard input.
  bool merge_output = false;       // Send its stderr to `out` too, keeping their order.
  double timeout_seconds = 0;      // 0: none. Past it the process is killed.

  std::function<void(pid_t)> on_start;              // The id is also that of its process group.
  std::function<void(std::string_view)> on_output;  // Sees both streams as they arrive.
  std::function<bool()> should_stop;                // Polled; true kills the process.
};

struct ProcessResult {
  int status = 0;  // As a shell reports it: the exit code, or 128 plus the signal.
  int signal = 0;  // The signal that ended it, if one did.
  bool timed_out = false;
  std::string out;
  std::string err;
  double cpu_seconds = 0;
  std::uint64_t peak_memory_bytes = 0;  // Of the largest single process under it.

  bool ok() const { return status == 0; }
};

// A command that has been started, for a caller that waits for many at once. RunProcess is the
// loop around one. Destroying it ends the process and its group.
class RunningProcess {
 public:
  static constexpr std::size_t kEvents = 3;

  // Throws Error if it cannot start. `command` must outlive the object.
  explicit RunningProcess(const Command& command);
  ~RunningProcess();

  // Call Advance when one of these happens, or else after this long.
  std::array<pollfd, kEvents> Events() const;
  int PauseMilliseconds() const;
  // Takes the output that is waiting. False once the process has exited or must be ended.
  bool Advance();
  // Kills what is left of its group.
  ProcessResult Finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Runs a command to its end in a process group of its own, and kills what it leaves behind there.
// Throws Error if it cannot start, and Interrupted, with the group ended, on Ctrl-C. Safe to call
// from any thread.
ProcessResult RunProcess(const Command& command);

// The stdout of a command that must succeed. Otherwise throws an Error with its stderr.
std::string RunChecked(const Command& command);

}  // namespace kiln
