#pragma once

#include <map>
#include <string>
#include <vector>

#include "project/recipe/evaluate.h"
#include "project/recipe/finder.h"

namespace kiln::project::recipe {

struct Missing {
  std::string name;  // As nixpkgs has it; for a file, its path from the recipe's folder.
  std::string advice;
  Demand demand;             // Empty for a file.
  bool installable = false;  // Whether `build` gets it itself.
};

// All that a recipe needs from the machine.
struct Inputs {
  std::map<std::string, FoundInput> found;  // By the node's id.
  // By name, what no list of the recipe has but every derivation gets: patchelf, for one.
  std::map<std::string, FoundInput> implied;
  Strings names;  // Of all that are listed, found or not. Sorted.
  std::vector<Missing> missing;
  VersionLimits limits;  // The recipe's, and those that its inputs put on each other.
  Environment switches;  // Variables of the recipe's that have to be otherwise here.
  Strings warnings;

  static Inputs Find(const Recipe& recipe, const Machine& machine, const Catalog& catalog);
  std::string ListMissing(bool installable) const;  // A line each.
};

// The catalog's entry that an input stands for or is part of: that of "six" for "six.src" and for
// "six[extra]". May be null.
const Package* PackageBehind(const Demand& demand, const Catalog& catalog);

}  // namespace kiln::project::recipe
