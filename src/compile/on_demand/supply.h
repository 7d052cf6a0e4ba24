#pragma once

#include <string>
#include <vector>

#include "base/environment.h"
#include "compile/on_demand/modules.h"

namespace kiln::compile {

// The code of one waiting kernel for a running process, whose GPUs are `gpus` (90 for 9.0). It
// comes from the store, or is compiled, by one process at a time. Throws Error.
KernelModule SupplyKernel(engine::Engine& engine, const kernels::Unit& unit,
                          const std::string& name, const std::vector<int>& gpus,
                          const Environment& env);

}  // namespace kiln::compile
