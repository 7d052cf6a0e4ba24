#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "compile/compiler.h"
#include "engine/engine.h"
#include "project/options.h"
#include "store/store.h"

namespace kiln::project {

// All that a front end works with.
struct Context {
  const BuildOptions& options;
  const Environment& env;  // Ours, with --env applied.
  store::Store& store;
  engine::Engine& engine;
  compile::Compiler& compiler;
  toolchain::Provisioner* provisioner = nullptr;  // Set where toolchains are installed on demand.
};

struct BuildResult {
  std::vector<fs::path> outputs;  // Absolute: wheels, variant folders or a recipe's outputs.
};

// One kind of source. Both functions throw InputError for a bad project and Error for a failure.
struct FrontEnd {
  // Builds, audits and checks the import, and only then replaces what is in `options.output`.
  BuildResult (*build)(const Context& context);
  // Compiles and downloads nothing. Fills the object that --json prints, and returns the same for
  // people to read.
  std::string (*plan)(const Context& context, nlohmann::json& json);
  // For a front end whose builds can share the engine and the output folder: a text that is equal
  // for combinations that give the same output. Throws toolchain::Unavailable for one that the
  // project rules out.
  std::string (*identify)(const Context& context, const toolchain::Combination&) = nullptr;
};

enum class SourceKind {
  kHub,     // A build.toml, or a folder that has one.
  kPython,  // A folder with pyproject.toml or setup.py, an archive, a git URL or a requirement.
  kRecipe,  // A .nix file, or a folder that has only a default.nix or package.nix.
};

// Throws InputError for a path that is missing or holds nothing to build.
SourceKind KindOf(const std::string& source);
FrontEnd FrontEndFor(SourceKind kind);

}  // namespace kiln::project
