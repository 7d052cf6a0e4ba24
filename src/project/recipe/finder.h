#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "project/recipe/catalog.h"
#include "project/recipe/machine.h"

namespace kiln::project::recipe {

// What a recipe asks of one input.
struct Demand {
  std::string scope;  // As Node::scope.
  std::string name;
  VersionLimit limit;
  bool as_static = false;  // It links the static library.
  bool as_module = false;  // It is among the Python packages of a Python build.
};

// Where an input is on this machine.
struct FoundInput {
  enum Origin {
    kBuiltIn,  // A hook or a tool of ours, or part of the toolchain.
    kPython,   // A distribution in the environment, or installed beside it.
    kSystem,   // Where compilers and the shell look anyway.
    kCuda,     // In the toolkit.
    kRocm,
    kWheel,     // In a folder of site-packages.
    kPrefix,    // In some other prefix, such as a conda environment.
    kProvided,  // In a prefix in the store, which it shares with others.
    kSupplied,  // By --input.
  };

  Origin origin = kBuiltIn;
  fs::path prefix;
  // For a supplied one: `prefix`, then any other outputs of the recipe that built it.
  std::vector<fs::path> outputs;
  fs::path library;   // The one that it is known by, if it is known by one.
  bool bare = false;  // `prefix` holds the libraries itself, and has no lib/.
};

class InputFinder {
 public:
  InputFinder(const Machine& machine, const Catalog& catalog);

  // Throws InputError if --input gives something that is not it.
  std::optional<FoundInput> Find(const Demand& demand);
  bool HasStaticLibrary(const FoundInput& input, const Package& package) const {
    return Locate(input, {package.static_library}, "lib").has_value();
  }
  // "12.0" if that package is here and links another major version of CUDA than the build's.
  std::string OtherCudaOf(const std::string& name);
  // Of each --input that nothing has asked for, or that is not quite what was asked for.
  Strings Warnings() const;

 private:
  Strings NamesOf(const Demand& demand) const;
  std::optional<fs::path> Locate(const FoundInput& place, const Strings& files,
                                 const char* folder) const;
  std::string FirstLack(const FoundInput& place, const Package& package,
                        const Demand& demand) const;
  toolchain::Version VersionAt(const FoundInput& place, const Package& package) const;
  void CheckSupplied(const std::string& key, const FoundInput& input, const Package& package,
                     const Demand& demand);
  std::optional<FoundInput> Distribution(const std::string& name, const VersionLimit& limit) const;
  void AddWheelFolders(const fs::path& site, const Package& package, const Demand& demand,
                       FoundInput::Origin origin, std::vector<FoundInput>& places) const;
  std::vector<FoundInput> PlacesFor(const Package& package, const Demand& demand) const;
  std::optional<FoundInput> Search(const Package& package, const Demand& demand) const;

  const Machine& machine_;
  const Catalog& catalog_;
  std::set<std::string> used_;
  std::set<std::string> doubts_;
};

// The lib/ and lib64/ of a prefix, as far as they exist and differ.
std::vector<fs::path> LibraryFoldersOf(const fs::path& prefix);

}  // namespace kiln::project::recipe
