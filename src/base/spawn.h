#pragma once

#include <sys/types.h>

#include <array>
#include <vector>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

namespace kiln {

// Starts a program, in `cwd` unless that is empty. It gets a process group of its own, `streams` as
// its standard streams, and no other descriptor: not one that we inherited, nor one that a library
// opened. Throws Error.
pid_t StartProgram(const fs::path& program, const Strings& argv, const Environment& env,
                   const fs::path& cwd, const std::array<int, 3>& streams);

// As exec takes them.
std::vector<char*> PointersTo(const Strings& strings);
Strings Assignments(const Environment& env);

}  // namespace kiln
