#include "base/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/error.h"

namespace kiln {
namespace {

std::atomic<bool> interrupt_requested = false;

void OnInterrupt(int /*signal*/) {
  if (interrupt_requested.exchange(true)) _exit(130);
}

}  // namespace

void InstallInterruptHandlers() {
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

bool InterruptRequested() { return interrupt_requested; }

void ThrowIfInterrupted() {
  if (interrupt_requested) throw Interrupted();
}

}  // namespace kiln
