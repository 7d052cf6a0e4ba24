#pragma once

#include <map>
#include <string>

#include "project/context.h"
#include "toolchain/toolchain.h"

namespace kiln::project::recipe {

// What a recipe is evaluated for, and where its inputs are looked for.
struct Machine {
  // For a plan, only what could be found. `cuda` and `rocm` are set only for that backend.
  toolchain::Toolchain tools;
  // Whatever the backend: a CPU build may still use their headers.
  std::optional<toolchain::CudaToolkit> cuda;
  std::optional<toolchain::RocmToolkit> rocm;

  std::string system;  // "x86_64-linux"
  toolchain::Version cuda_version;
  toolchain::Version rocm_version;
  Strings cuda_capabilities;
  Strings rocm_targets;

  std::map<std::string, std::vector<fs::path>> supplied;  // By --input, as OutputsAround gives.
  Environment env;                                   // With supplied Python packages on PYTHONPATH.
  std::map<std::string, std::string> distributions;  // Versions, by normalised name.

  // Throws InputError unless this machine can build for the options.
  static Machine ForBuild(const Context& context);
  // Needs only Python. --cuda, --rocm and --system describe another machine.
  static Machine ForPlan(const Context& context);

  std::string SitePackages() const;  // "lib/python3.11/site-packages"
};

// The folders under `prefix`, or itself, that hold Python packages.
std::vector<fs::path> PythonFoldersOf(const fs::path& prefix);

// Splits the NAME=VALUE after `option`. Throws InputError.
std::pair<std::string, std::string> SplitAssignment(const std::string& text,
                                                    std::string_view option);

}  // namespace kiln::project::recipe
