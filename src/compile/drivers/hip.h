#pragma once

#include "compile/job.h"

namespace kiln::compile {

// Compiles one source by running the programs that hipcc would: for each `gfx` target a compile and
// a link, then the bundler, then the host compile. Nothing is pruned. Where a stage fails, the
// command itself is run, and its outcome is returned.
Task<Built> CompileHip(Job& job);

}  // namespace kiln::compile
