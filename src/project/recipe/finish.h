#pragma once

#include "project/recipe/phases.h"

namespace kiln::project::recipe {

// What follows the phases of the package itself: the audit and the import check of what it put in
// `outputs`. Returns its finished wheel, written into `scratch`, or "" if it has none.
fs::path FinishPackage(const RecipeBuild& build, const PhaseRun& run, const fs::path& outputs,
                       const fs::path& scratch);

// The import check of any other derivation that asks for one.
void CheckImports(const RecipeBuild& build, const Node& node, const PhaseRun& run,
                  const fs::path& outputs);

}  // namespace kiln::project::recipe
