#pragma once

#include <string>

#include "base/environment.h"
#include "base/text.h"
#include "toolchain/python.h"

// Installing is left to pip or uv, with the user's own index settings.
namespace kiln::project::python {

// Puts wheels of exactly these requirements, without their dependencies, in `folder`. None of
// their code runs. Throws Error.
void InstallIntoFolder(const toolchain::Python& python, const Strings& requirements,
                       const fs::path& folder, const Environment& env, bool offline);

// Installs the wheel in the environment, then what it needs, but never another Torch.
void InstallWheel(const toolchain::Python& python, const fs::path& wheel, const Environment& env,
                  bool offline);

}  // namespace kiln::project::python
