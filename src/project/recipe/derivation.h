#pragma once

#include "project/artifact.h"
#include "project/recipe/recipe_build.h"

namespace kiln::project::recipe {

// The derivation as an artifact whose outputs go to `folder`, without `needs`, `key_parts` and
// `produce`.
Artifact ArtifactOf(const RecipeBuild& build, const Node& node, const fs::path& folder);

// Runs its phases. All that it needs has been fetched or built.
Product ProduceDerivation(const RecipeBuild& build, const Node& node, const Artifact& artifact);

}  // namespace kiln::project::recipe
