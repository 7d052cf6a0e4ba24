#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/memo.h"
#include "engine/sandbox.h"
#include "project/recipe/links.h"
#include "project/recipe/prepare.h"
#include "shim/layout.h"

namespace kiln::project::recipe {

// What all the derivations of one build share: the recipe, and the path behind each marker.
class RecipeBuild {
 public:
  RecipeBuild(const Context& context, const PreparedRecipe& prepared);

  const Context& context;
  const Machine& machine;
  const Catalog& catalog;
  const Recipe& recipe;
  const Inputs& inputs;
  const Environment env;  // Of every script, before the recipe's own and without shims.
  const std::optional<engine::Confinement> confinement;
  mutable Memo<fs::path, Digest> source_digests;  // See DigestOfSourceFolder.

  // recipes-1/ in the store, or beside the shims if the store's path is not one that scripts take.
  const fs::path& folder() const { return folder_; }
  const LinkFolders& links() const { return links_; }
  // Whether any derivation has CUDA's compiler. If none has, the toolkit's prefix lacks it.
  bool UsesNvcc() const;
  fs::path CudaPrefix() const;
  // `driverLink`: a prefix whose lib/ has links to NVIDIA's driver, and to nothing else.
  fs::path DriverLink() const;

  // For a derivation, the folder that holds its outputs; for any other node, the thing itself.
  void Place(const Node& node, const fs::path& path);
  void PlaceAsAlias(const Node& node, const fs::path& path);  // All its outputs are `path`.
  void PlaceInput(const Node& node);
  // `text` with the paths in place of markers. All those nodes must have been placed.
  std::string Resolve(std::string text) const;
  // What scripts must be able to read for that node's sake.
  std::vector<fs::path> ReadableFor(const Node& node) const;

 private:
  struct Placed {
    fs::path real;
    fs::path plain;
    bool has_outputs = false;
  };

  fs::path ToolchainPrefix(const std::string& name) const;

  shim::Layout shims_;
  fs::path folder_;
  LinkFolders links_;
  std::map<std::string, Placed> placed_;
  std::map<std::string, std::string> spellings_;  // Texts that are replaced before markers are.
};

}  // namespace kiln::project::recipe
