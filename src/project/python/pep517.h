#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "project/context.h"
#include "project/script.h"
#include "toolchain/python.h"

namespace kiln::project::python {

// The [build-system] of a pyproject.toml, or what PEP 517 assumes without one.
struct BuildSystem {
  Strings requirements = {"setuptools>=40.8.0"};
  std::string backend = "setuptools.build_meta:__legacy__";
  Strings backend_path;
  std::string requires_python;  // From [project].

  // Throws InputError, which calls the project `shown`, if there is none or it is malformed.
  static BuildSystem Read(const fs::path& project, const std::string& shown);
};

// Rewrites a copy's pyproject.toml as plain UTF-8. Backends accept no byte order mark, and no other
// encoding even in a comment.
void MendProjectFile(const fs::path& project);

// From NAME=VALUE words, or throws InputError. A name that is given twice has a list of values, as
// with pip.
nlohmann::json ConfigSettings(const Strings& assignments);

// What data/build_wheel.py reads.
nlohmann::json WheelRequest(const BuildSystem& system, const Strings& config_settings,
                            bool check_requirements);

struct WheelJob {
  fs::path project;  // A copy, which the backend may write to.
  BuildSystem system;
  Strings config_settings;  // NAME=VALUE
  fs::path results;         // A folder that the backend may write to.
  fs::path support;  // One that it may only read: for our scripts and its build requirements.
  fs::path layer;    // Packages that it is to see as if they were installed, if any.
  bool for_other_machines = false;  // Whose Python lies elsewhere.
};

struct WheelResult {
  fs::path wheel;  // Empty if the backend failed.
  std::string log;
};

// Calls the backend in the target's Python, so always against the target's Torch. Requirements
// that the target lacks are installed under `support` first. As a rule it takes one process, and
// so one import of Torch.
WheelResult BuildWheel(const Context& context, const toolchain::Python& python,
                       ScriptRunner& scripts, const WheelJob& job);

}  // namespace kiln::project::python
