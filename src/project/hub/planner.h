#pragma once

#include "project/context.h"
#include "project/hub/plan.h"

namespace kiln::project::hub {

// Plans the project `context.options.source`. Writes nothing outside the store. Without `download`,
// dependencies that are not here yet count as missing.
Plan MakePlan(const Context& context, const fs::path& build_dir, bool download = true);

}  // namespace kiln::project::hub
