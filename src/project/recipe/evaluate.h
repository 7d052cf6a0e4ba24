#pragma once

#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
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
  Strings broken;         // The recipe's own reasons not to be built.
  bool disabled = false;  // For this Python, which is then one of those reasons.
  bool cuda_and_rocm = false;
  RecipeFacts facts;
  std::map<fs::path, std::string> unfetched;  // Why a sibling file could not be fetched.

  Graph graph;
  std::string root;  // The id of the package's node.
  Strings checks;    // Those of the nodes that --check asks for.

  const Node& Root() const { return graph.At(root); }
  std::vector<const Node*> Needed() const;  // By the package and the checks, in building order.
  bool Uses(const std::string& input) const;
};

// What evaluation may ask beyond the recipe's tree. Either may be empty.
struct Surroundings {
  // A file that the recipe names and that is not there, by its path from the recipe's folder.
  std::function<std::optional<fs::path>(const RecipeFacts&, const fs::path&)> sibling;
  std::function<nlohmann::json(const fs::path& folder)> kernel_arguments;
};

// The .nix file that SOURCE names, with links resolved. Its folder is the recipe's tree.
fs::path FindRecipeFile(const std::string& source);

// The `request` that data/prelude/default.nix takes.
nlohmann::json MakeRequest(const fs::path& file, const Machine& machine, const Catalog& catalog,
                           const RecipeOptions& options);

// Reads only the recipe's tree, the Nix files and patches near it, and the paths in --arg. Throws
// InputError, which is a nix::Thrown where the recipe itself refuses.
Recipe Evaluate(const fs::path& file, const Machine& machine, const Catalog& catalog,
                const RecipeOptions& options, const Surroundings& surroundings = {});

}  // namespace kiln::project::recipe
