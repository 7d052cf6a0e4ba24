#pragma once

#include <string>
#include <vector>

#include "base/environment.h"
#include "toolchain/python.h"

namespace kiln::project::environment {

struct WheelToInstall {
  fs::path file;
  std::string origin;  // The SOURCE behind it, which `pip freeze` then shows.
  bool editable = false;
};

// Installs exactly these with pip or uv. If that fails or is interrupted, the environment is put
// back as it was, and the exception goes on.
void InstallWheels(const toolchain::Python& target, const std::vector<WheelToInstall>& wheels,
                   const Environment& env);

// The SOURCE that an installed package's direct_url.json names, or "". It may be a wheel.
std::string DirectUrlOf(const fs::path& dist_info);

}  // namespace kiln::project::environment
