#pragma once

#include "project/hub/plan.h"

namespace kiln::project::hub {

// Copies the project's sources and headers to `plan.HipDir()` and has Torch's hipify convert them
// there, under their own names. Converted are the .cu files and the headers they reach, except in
// vendored folders (third_party, external, vendor, ...) and those named with --hipify-exclude.
void Hipify(const Context& context, const Plan& plan);

}  // namespace kiln::project::hub
