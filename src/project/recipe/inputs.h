#pragma once

#include <map>
#include <string>
#include <vector>

#include "project/recipe/evaluate.h"

namespace kiln::project::recipe {

// Where an input is on this machine.
struct FoundInput {
  enum Origin {
    kBuiltIn,  // A hook or a tool of ours, or part of the toolchain.
    kPython,   // A distribution in the environment.
    kSystem,   // Where compilers and the shell look anyway.
    kCuda,     // In the toolkit.
    kRocm,
    kWheel,     // In a folder of site-packages.
    kPrefix,    // In some other prefix, such as a conda environment.
    kSupplied,  // By --input.
  };

  Origin origin = kBuiltIn;
  fs::path prefix;
  // For a supplied one: `prefix`, then any other outputs of the recipe that built it.
  std::vector<fs::path> outputs;
};

struct Missing {
  std::string name;  // As nixpkgs has it; for a file, its path from the recipe's folder.
  std::string advice;
};

// All that a recipe needs from the machine. Nothing is ever installed.
struct Inputs {
  std::map<std::string, FoundInput> found;  // By the node's id.
  Strings names;                            // Of all, found or not. Sorted.
  std::vector<Missing> missing;

  static Inputs Find(const Recipe& recipe, const Machine& machine, const Catalog& catalog);
  std::string ListMissing() const;  // A line each.
};

// The lib/ and lib64/ of a prefix, as far as they exist and differ.
std::vector<fs::path> LibraryFoldersOf(const fs::path& prefix);

}  // namespace kiln::project::recipe
