#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "cli/session.h"
#include "cli/settings.h"
#include "cli/subcommand.h"
#include "project/front_end.h"

namespace kiln::cli {

// The options of every command that compiles.
struct CompileFlags {
  toolchain::Selection toolchain;
  Strings assignments;  // --env
  bool no_prune = false;
  bool prune_own_headers = false;
  bool real_paths = false;
  bool verify = false;
  std::string kernels;  // "all", "on-demand" or a file.
  SessionOptions session;

  // Set by Resolve.
  Environment overrides;  // --env, and the settings' `env` where our environment has no value.
  Environment env;        // Ours, with `overrides` applied.

  void AddTo(std::vector<Option>& options);
  // Fills in from `settings` what neither a flag nor the environment gave. Throws InputError.
  void Resolve(const Settings& settings);
  // After Resolve: takes `folder`/.venv, unless an environment is named or active.
  void UseVenvIn(const fs::path& folder);
  compile::CompileSettings compile() const;  // Throws InputError.
};

// The options of `build` and `plan`.
struct ProjectFlags {
  CompileFlags common;
  std::string output;
  std::string lock;
  std::string shard;
  bool editable = false;
  bool json = false;
  project::BuildOptions options;  // Complete after Resolve.

  std::vector<Option> Describe();
  project::SourceKind Resolve();
  // The part of that which needs no SOURCE. A .venv in `project` beats the current folder's.
  void ResolveWith(const Settings& settings, const fs::path& project);
};

// --allow-network, --sandbox and --offline.
void AddScriptOptions(project::BuildOptions& build, std::vector<Option>& options);
// So that `plan` objects to what `build` would, and `build` does before any work.
void RefuseBadValues(const project::BuildOptions& options);

// The FILE of --kernels. Throws InputError.
kernels::KernelNames ReadKernelList(const std::string& file);

// Prints what --json asked for. Bytes that are not UTF-8 become U+FFFD.
void PrintJson(const nlohmann::json& json);

}  // namespace kiln::cli
