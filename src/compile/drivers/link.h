#pragma once

#include "compile/job.h"

namespace kiln::compile {

// Links a shared library, recording every file that the linker opened or tried to. A link that
// fails is run again as it is, for its own diagnostics.
Task<Built> LinkShared(Job& job);

}  // namespace kiln::compile
