#pragma once

#include "project/recipe/inputs.h"

namespace kiln::project::recipe {

// A recipe, evaluated for a Python and a CUDA that it accepts, with its inputs found.
struct PreparedRecipe {
  Catalog catalog;
  Machine machine;
  Recipe recipe;
  Inputs inputs;

  // Installs what is missing. Throws InputError, before it installs anything, for a recipe that is
  // broken here or that needs something which cannot be installed.
  static PreparedRecipe ForBuild(const Context& context);
  // Downloads nothing, but counts on what a build has installed.
  static PreparedRecipe ForPlan(const Context& context);
};

}  // namespace kiln::project::recipe
