#include "base/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/children.h"
#include "base/clock.h"
#include "base/error.h"

namespace kiln {
namespace {

std::atomic<bool> interrupt_requested = false;
std::atomic<double> time_limit_at = 0;
thread_local bool ignores_time_limit = false;

void OnInterrupt(int /*signal*/) {
  if (interrupt_requested.exchange(true)) _exit(130);
}

}  // namespace

void InstallStopHandler() {
  struct sigaction action {};
  sigaction(SIGTSTP, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  action.sa_handler = [](int signal) {
    const int error = errno;
    children::Suspend(signal);
    errno = error;
  };
  sigaction(SIGTSTP, &action, nullptr);
}

void InstallInterruptHandlers() {
  InstallStopHandler();
  struct sigaction action {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = OnInterrupt;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // Respect nohup.
  // A handler, unlike SIG_IGN, is not inherited by the programs we start.
  action.sa_handler = [](int) {};
  sigaction(SIGPIPE, &action, nullptr);
}

bool InterruptRequested() {
  return interrupt_requested || (!ignores_time_limit && TimeLimitHasPassed());
}

void ThrowIfInterrupted() {
  if (InterruptRequested()) throw Interrupted();
}

void SetTimeLimit(double seconds) { time_limit_at = Now() + seconds; }
void IgnoreTimeLimitOnThisThread() { ignores_time_limit = true; }
bool TimeLimitHasPassed() { return time_limit_at != 0 && Now() >= time_limit_at; }

}  // namespace kiln
