#pragma once

#include <string>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"
#include "compile/compiler.h"
#include "toolchain/provision.h"
#include "toolchain/toolchain.h"

namespace kiln::project {

struct HubOptions {
  std::string ops_id;      // --ops-id; empty: from the content of the sources.
  Strings depends;         // --depend NAME=DIR
  Strings hipify_exclude;  // --hipify-exclude PATH
};

struct PythonOptions {
  Strings patches;          // --patch FILE
  Strings config_settings;  // --config-setting NAME=VALUE
  Strings exclude;          // --exclude PATTERN
  bool install = false;     // --install
  // For a package of an environment.
  std::string origin;  // The SOURCE that `source` was downloaded from, if it is not that itself.
  Strings build_with;  // Wheels that its build sees as if they were installed.
};

struct RecipeOptions {
  Strings args;        // --arg NAME=EXPR
  Strings inputs;      // --input NAME=PATH
  Strings checks;      // --check NAME
  Strings mirrors;     // --mirror FROM=TO
  std::string source;  // --source PATH
  std::string system;  // --system
};

// Lists of versions to install on demand. With `backend` and `cuda_version`, they span a matrix.
struct MatrixOptions {
  std::string torch;   // --torch
  std::string python;  // --python-version
  toolchain::ProvisionPolicy policy;
};

// What `build` and `plan` were asked, with the settings file merged in.
struct BuildOptions {
  std::string source;  // As typed. Empty for several.
  fs::path output;     // -o, absolute. It may not exist yet.
  toolchain::Selection toolchain;
  Environment env;  // --env alone. Context::env has it applied.
  compile::CompileSettings compile;
  std::string cuda_version;    // --cuda
  std::string rocm_version;    // --rocm
  bool offline = false;        // --offline
  bool allow_network = false;  // --allow-network
  bool label = false;          // --label
  std::string sandbox;         // --sandbox; empty: where the machine allows it.

  MatrixOptions matrix;
  HubOptions hub;
  PythonOptions python;
  RecipeOptions recipe;
};

}  // namespace kiln::project
