#pragma once

#include "base/process.h"

// Runs a command in our place: it has our streams, terminal and process group, and we only wait.
namespace kiln {

// Of `command`, only `argv` and `env` count. Until it ends, no signal interrupts this process: each
// reaches the command once, and when job control stops the command, we and our other children stop
// with it. It may open `min_open_files` files, or as many as we could at our start if that is more.
// Throws Error if it cannot start. At the time limit it gets SIGTERM, and Interrupted is thrown.
ProcessResult RunInForeground(const Command& command, int min_open_files = 0);

// Ends this process by the signal that ended that one, if one did. Else gives its status.
int EndLike(const ProcessResult& result);

}  // namespace kiln
