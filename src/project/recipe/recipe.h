#pragma once

#include <nlohmann/json_fwd.hpp>

#include "project/artifact.h"
#include "project/context.h"

// The front end for nixpkgs recipes: docs/recipes.md.
namespace kiln::project::recipe {

BuildPlan PlanRecipe(const Context& context);
std::string DescribeRecipe(const Context& context, nlohmann::json& json);

}  // namespace kiln::project::recipe
