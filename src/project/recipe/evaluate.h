#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "project/options.h"
#include "project/recipe/catalog.h"
#include "project/recipe/graph.h"
#include "project/recipe/machine.h"

namespace kiln::project::recipe {

struct Recipe {
  fs::path file;
  std::string pname;
  std::string version;
  Strings broken;  // The recipe's own reasons not to be built.
  bool cuda_and_rocm = false;

  Graph graph;
  std::string root;  // The id of the package's node.
  Strings checks;    // Those of the nodes that --check asks for.

  const Node& Root() const { return graph.At(root); }
  std::vector<const Node*> Needed() const;  // By the package and the checks, in building order.
};

// The .nix file that SOURCE names, with links resolved. Its folder is the recipe's tree.
fs::path FindRecipeFile(const std::string& source);

// The `request` that data/prelude/default.nix takes.
nlohmann::json MakeRequest(const fs::path& file, const Machine& machine, const Catalog& catalog,
                           const RecipeOptions& options);

// Reads only the recipe's tree and the paths in --arg. Throws InputError.
Recipe Evaluate(const fs::path& file, const Machine& machine, const Catalog& catalog,
                const RecipeOptions& options);

}  // namespace kiln::project::recipe
