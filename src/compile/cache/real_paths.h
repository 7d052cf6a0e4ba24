#pragma once

#include <vector>

#include "compile/command/arguments.h"
#include "compile/request.h"

namespace kiln::compile {

// --real-paths sets it to 1. As a variable it reaches every call, and the key of a whole build.
constexpr const char* kRealPathsVariable = "TORCHKILN_REAL_PATHS";

// Takes out of `roots` the folders of the user's own files, if that is asked for, or if the command
// makes line tables for a profiler or debugger and its source will still be there afterwards.
void KeepRealPaths(const Request& request, const Arguments& options, std::vector<Root>& roots);

// Whether --real-paths or its variable asks for them, whatever the command.
bool AsksForRealPaths(const Environment& env);

}  // namespace kiln::compile
