#pragma once

#include "project/hub/plan.h"

namespace kiln::project::hub {

// Fills in `compiles` and `link` with the flags that Hub kernels are written against, and those in
// CFLAGS, CXXFLAGS, CUDAFLAGS, HIPFLAGS and LDFLAGS. Compiles run in the project's root and name
// its files by relative paths, which nvcc takes whatever characters the root's own path has.
void AddCommands(const Environment& env, Plan& plan);

}  // namespace kiln::project::hub
