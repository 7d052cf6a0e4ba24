#pragma once

#include <map>
#include <string>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

namespace kiln::project::recipe {

// What one of nixpkgs' names means here: a row of data/packages.toml.
struct Package {
  std::string alias;  // Another name, such as "torch" or "cudaPackages.nccl".

  // How it is recognised. With none of these, by its Python distribution `pypi`.
  std::string program;
  Strings headers;    // Any of them, under include/.
  Strings libraries;  // Any of them, under lib/.
  Strings folders;    // Further prefixes to look in, relative to site-packages.

  // How to get it.
  std::string pypi;
  std::string conda;
  std::string debian;
  std::string advice;

  std::string hook;  // What it does to the phases: see data/shell/hooks.sh.
  Strings cmake;     // What find_package calls it, if not by its own name.
  std::map<std::string, Strings> extras;
  bool available = true;  // Its meta.available.

  bool HasFiles() const { return !program.empty() || !headers.empty() || !libraries.empty(); }
  std::string PypiName(int cuda_major) const;
  std::string HowToGet(const std::string& name, int cuda_major) const;
};

struct Catalog {
  // By "packages", "cudaPackages" or "rocmPackages", and then by name.
  std::map<std::string, std::map<std::string, Package>> scopes;

  // Ours, then torchkiln/packages.toml in the user's configuration folder, then
  // torchkiln-packages.toml beside the recipe. A later entry replaces an earlier one.
  static Catalog Load(const fs::path& recipe_folder, const Environment& env);
  const Package* Find(const std::string& scope, const std::string& name) const;
};

}  // namespace kiln::project::recipe
