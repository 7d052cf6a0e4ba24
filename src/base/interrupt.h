#pragma once

namespace kiln {

// Makes Ctrl-Z stop the programs that we have started too.
void InstallStopHandler();
// That, and turns SIGINT, SIGTERM and SIGHUP into a flag that long waits poll, and keeps SIGPIPE
// from ending the program. A second signal ends it at once.
void InstallInterruptHandlers();
bool InterruptRequested();
void ThrowIfInterrupted();

// From `seconds` on, all goes as after Ctrl-C, but on threads that ignore it: those that hand
// finished work on.
void SetTimeLimit(double seconds);
void IgnoreTimeLimitOnThisThread();
bool TimeLimitHasPassed();

}  // namespace kiln
