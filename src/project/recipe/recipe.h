#pragma once

#include "project/front_end.h"

// The front end for nixpkgs recipes: docs/recipes.md.
namespace kiln::project::recipe {

BuildResult BuildRecipe(const Context& context);
std::string PlanRecipe(const Context& context, nlohmann::json& json);

}  // namespace kiln::project::recipe
