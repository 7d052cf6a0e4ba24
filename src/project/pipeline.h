#pragma once

#include <vector>

#include "project/context.h"

namespace kiln::project {

// Builds `context.options.source`, and returns the outputs: wheels, variant folders or a recipe's
// outputs. What is in the output folder is replaced only by what has passed its check. Throws
// InputError for a bad project and Error for a failure. Several may run at once on one engine.
std::vector<fs::path> Build(const Context& context);

}  // namespace kiln::project
