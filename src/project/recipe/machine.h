#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "project/context.h"
#include "toolchain/toolchain.h"

namespace kiln::project::recipe {

// What a recipe is evaluated for, and where its inputs are looked for.
struct Machine {
  // Unless `checked`, only what could be found. `cuda` and `rocm` are set only for that backend.
  toolchain::Toolchain tools;
  // Whatever the backend: a CPU build may still use their headers.
  std::optional<toolchain::CudaToolkit> cuda;
  std::optional<toolchain::RocmToolkit> rocm;

  std::string system;  // "x86_64-linux"
  toolchain::Version cuda_version;
  toolchain::Version rocm_version;
  Strings cuda_capabilities;
  Strings rocm_targets;

  toolchain::Selection selection;
  toolchain::Version wanted_cuda;  // By --cuda or by the recipe. A toolkit of another is ignored.
  bool checked = false;            // Whether `tools` is whole, and known to work together.
  std::optional<InputError> obstacle;  // What the last check found, if it failed.

  std::map<std::string, std::vector<fs::path>> supplied;  // By --input, as OutputsAround gives.
  std::vector<fs::path> provided;         // Prefixes that were installed for the recipe.
  fs::path python_prefix;                 // The one among them whose Python packages are imported.
  std::set<std::string> provided_extras;  // "uvicorn[standard]"
  Environment env;                        // With supplied Python packages on PYTHONPATH.
  Environment overrides;                  // --env
  std::map<std::string, std::string> distributions;  // Versions, by normalised name.

  // Needs only Python. --cuda, --rocm and --system may describe another machine.
  static Machine Survey(const Context& context);
  // The same for another version, which need not be installed.
  Machine WithCuda(const toolchain::Version& version) const;
  Machine WithPython(const toolchain::Version& version) const;

  // Takes the variables that name an installed toolchain. Refresh must follow.
  void UseTools(const Environment& variables);
  // Looks again, after a change to `selection`, `env` or what is provided.
  void Refresh(const Context& context);

  // The variables for scripts: `env`, with `python_prefix` in sight. No probe gets that, since they
  // run outside the sandbox.
  Environment ScriptVariables() const;
  std::string SitePackages() const;  // "lib/python3.11/site-packages"
};

// The folders under `prefix`, or itself, that hold Python packages.
std::vector<fs::path> PythonFoldersOf(const fs::path& prefix);
// The versions of the distributions in those, by normalised name.
std::map<std::string, std::string> DistributionsIn(const fs::path& prefix);

// Splits the NAME=VALUE after `option`. Throws InputError.
std::pair<std::string, std::string> SplitAssignment(const std::string& text,
                                                    std::string_view option);

}  // namespace kiln::project::recipe
