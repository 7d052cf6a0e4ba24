#pragma once

namespace kiln {

// Turns SIGINT, SIGTERM and SIGHUP into a flag that long waits poll, and keeps SIGPIPE from ending
// the program. A second signal ends it at once.
void InstallInterruptHandlers();
bool InterruptRequested();
void ThrowIfInterrupted();

}  // namespace kiln
