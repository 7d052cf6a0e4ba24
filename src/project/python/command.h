#pragma once

#include "project/context.h"

namespace kiln::project::python {

// Runs any command, unconfined and on our terminal, with its compiles going through the engine.
// Returns its exit status. It needs no Python, Torch or CUDA, and uses each that it finds.
int RunWithShims(const Context& context, const Strings& argv);

}  // namespace kiln::project::python
