#pragma once

#include <poll.h>

#include <array>
#include <cstddef>
#include <memory>

#include "base/process.h"

namespace kiln {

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

}  // namespace kiln
