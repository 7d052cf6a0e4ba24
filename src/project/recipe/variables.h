#pragma once

#include <string>

#include "project/recipe/recipe_build.h"

namespace kiln::project::recipe {

// What a derivation's inputs, and those that they propagate, add to its environment.
struct InputSettings {
  Strings path;
  Strings python_path;
  Strings prefixes;  // For CMake and pkg-config.
  Strings library_folders;
  Strings compile_flags;
  Strings link_flags;
  Strings hooks;
  std::vector<fs::path> propagated;  // What the files in their nix-support/ name.
  bool has_torch = false;

  static InputSettings Of(const Node& node, const RecipeBuild& build);
};

// What scripts must be able to read for that derivation's sake.
std::vector<fs::path> ReadableBy(const Node& node, const RecipeBuild& build);

// The script that sets a derivation's attributes and environment for data/shell/setup.sh. Its
// outputs are under `outputs`. `own` are further shell variables, which are not exported.
std::string WriteVariables(const Node& node, const RecipeBuild& build, const fs::path& outputs,
                           const Environment& own);

}  // namespace kiln::project::recipe
