#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"
#include "project/recipe/version_limit.h"

namespace kiln::project::recipe {

using VersionLimits = std::map<std::string, VersionLimit>;  // By an input's name.

// What one of nixpkgs' names means here: a row of data/packages.toml.
struct Package {
  enum class Origin { kNowhere, kPythonPackage, kWheel, kConda };

  std::string alias;  // Another name, such as "torch" or "cudaPackages.nccl".

  // How it is recognised. With none of the first three, by its Python distribution `pypi`.
  std::string program;
  Strings headers;      // Any of them, under include/.
  Strings libraries;    // Any of them, under lib/.
  Strings files;        // Any of them too, anywhere under the prefix.
  Strings folders;      // Further prefixes to look in, relative to site-packages.
  bool module = false;  // Whether Python builds also import it.

  std::string static_library;
  std::string static_switch;  // The variable by which a recipe asks for that.
  std::string links_cuda;     // The library that tells which CUDA it was built with.
  Strings implied_by;         // Texts in a recipe that need it, though it is not listed.

  VersionLimit version;
  std::string version_header;
  Strings version_macros;
  VersionLimits needs;  // Of other inputs, where it is used.

  // How to get it.
  std::string pypi;
  std::string conda;
  std::string debian;
  std::string advice;
  bool installable = true;
  VersionLimit install_version;

  std::string hook;  // What it does to the phases: see data/shell/hooks.sh.
  Strings cmake;     // What find_package calls it, if not by its own name.
  std::map<std::string, Strings> extras;
  bool available = true;  // Its meta.available.

  bool HasFiles() const { return !program.empty() || !headers.empty() || !libraries.empty(); }
  // Of an entry in cudaPackages: whether each release of the toolkit has a version of its own.
  bool InToolkit() const { return pypi.empty() || Contains(pypi, "{-cu}"); }
  Origin InstalledFrom() const;
  std::string PypiName(int cuda_major) const;
  std::string HowToGet(const std::string& name, int cuda_major,
                       const VersionLimit& limit = {}) const;
};

// What a recipe leaves to the nixpkgs of its day: the [[recipe]] tables that match it.
struct RecipeFacts {
  VersionLimits limits;  // "python" and "cuda" among them.
  Strings adds;          // Inputs that it gets there by way of others.
  std::string nixpkgs;   // The commit that has its sibling files,
  std::string folder;    // and their folder in it.

  VersionLimit LimitOf(const std::string& input) const;
};

struct Catalog {
  struct RecipeEntry {
    std::string name;
    VersionLimit versions;
    RecipeFacts facts;
  };

  // By "packages", "cudaPackages" or "rocmPackages", and then by name.
  std::map<std::string, std::map<std::string, Package>> scopes;
  std::vector<RecipeEntry> recipes;

  // Ours, then torchkiln/packages.toml in the user's configuration folder, then
  // torchkiln-packages.toml beside the recipe. A later entry replaces an earlier one.
  static Catalog Load(const fs::path& recipe_folder, const Environment& env);
  const Package* Find(const std::string& scope, const std::string& name) const;
  RecipeFacts FactsOf(const std::string& pname, const std::string& version) const;
};

}  // namespace kiln::project::recipe
