#pragma once

#include "compile/job.h"

namespace kiln::compile {

// Under `--kernels on-demand`, merges what it needs of src/runtime into an object that has waiting
// kernels, or that gives a kernel's address to CUDA. So every link works, whoever makes it. Any
// other result is passed on.
Task<Built> WithRuntime(Job& job, const HostTool& tool, const Arguments& host_options,
                        const Task<Built>& built);

}  // namespace kiln::compile
