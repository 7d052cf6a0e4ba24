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

// Installs exactly these wheels, in the environment or else in `folder`. Throws Error.
void InstallFiles(const toolchain::Python& python, const Strings& wheels, const Environment& env,
                  const fs::path& folder = {});

}  // namespace kiln::project::python
