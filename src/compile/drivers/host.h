#pragma once

#include "compile/drivers/host_steps.h"

namespace kiln::compile {

// Compiles one C or C++ source: from pruned text if anything is pruned, and else from its own.
Task<Built> CompileHost(Job& job);
Task<Built> CompileWithHost(Job& job, const HostCommand& command);

}  // namespace kiln::compile
