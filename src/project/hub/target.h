#pragma once

#include <optional>
#include <string>

#include "project/context.h"
#include "project/hub/manifest.h"

namespace kiln::project::hub {

// The one variant of a project that a build makes, and what it is made with.
struct Target {
  std::string backend;  // As build.toml names it.
  Framework framework = Framework::kPythonOnly;
  toolchain::Python python;
  // Absent for a Python-only variant, and for Metal and XPU, which can only be planned.
  std::optional<toolchain::Toolchain> tools;
  toolchain::Version stable_abi;  // Empty: Torch's ordinary ABI.
  fs::path tvm_ffi;               // Its installed package, for that framework.
  std::string variant;            // "torch211-cxx11-cu130-x86_64-linux"
};

// Throws InputError if the project's bounds or backends rule this environment out.
Target ChooseTarget(const Manifest& manifest, const Context& context);

}  // namespace kiln::project::hub
