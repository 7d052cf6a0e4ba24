#pragma once

#include "project/artifact.h"
#include "project/context.h"

namespace kiln::project::python {

// -e sets it among the variables of the build, where data/build_wheel.py finds it.
constexpr const char* kEditableVariable = "TORCHKILN_EDITABLE";

// Builds the folder `context.options.source` in place, as PEP 660 has it, and installs the wheel
// that points there.
BuildPlan PlanEditable(const Context& context);

}  // namespace kiln::project::python
