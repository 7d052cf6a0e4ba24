#pragma once

#include <sys/types.h>

#include <array>
#include <optional>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

namespace kiln {

// Starts a program, in `cwd` unless that is empty. Given `streams`, it gets a process group of its
// own, those three as its standard streams, and no other descriptor: not one that we inherited, nor
// one that a library opened. Without them it shares all that we were given. Throws Error.
pid_t StartProgram(const fs::path& program, const Strings& argv, const Environment& env,
                   const fs::path& cwd, const std::optional<std::array<int, 3>>& streams);

}  // namespace kiln
