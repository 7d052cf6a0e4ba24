#pragma once

#include <string_view>

#include "compile/job.h"

namespace kiln::compile {

// Whether a shared library that the job's object will be loaded beside defines `symbol`: one of
// Torch's, or the C or C++ runtime.
bool TargetDefines(Job& job, std::string_view symbol);

}  // namespace kiln::compile
