#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "project/artifact.h"
#include "project/context.h"

namespace kiln::project {

// One kind of source. The functions throw InputError for a bad project and Error for a failure.
struct FrontEnd {
  // For the pipeline. The plan refers to `context`.
  BuildPlan (*plan)(const Context& context);
  // For the `plan` command. Compiles and downloads nothing. Fills the object that --json prints,
  // and returns the same for people to read.
  std::string (*describe)(const Context& context, nlohmann::json& json);
  // For a front end whose builds can share the output folder: a text that is equal for combinations
  // that give the same output. Throws toolchain::Unavailable for one that the project rules out.
  std::string (*identify)(const Context& context, const toolchain::Combination&) = nullptr;
};

enum class SourceKind {
  kHub,     // A build.toml, or a folder that has one.
  kPython,  // A folder with pyproject.toml or setup.py, an archive, a git URL or a requirement.
  kRecipe,  // A .nix file, or a folder that has only a default.nix or package.nix.
};

// Both throw InputError for a path that is missing or holds nothing to build.
SourceKind KindOf(const std::string& source);
FrontEnd OpenFrontEnd(const std::string& source);

}  // namespace kiln::project
