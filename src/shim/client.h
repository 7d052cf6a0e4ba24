#pragma once

#include <optional>

#include "base/files.h"
#include "base/text.h"

namespace kiln::shim {

// If the program was started by a shim, does the shim's work and returns the exit status:
//
//   torchkiln --as-compiler REAL ARG...   what `REAL ARG...` would do
//   torchkiln --run-ahead SHIM ARG...     tells the server that this call is likely to come
std::optional<int> RunIfShim(int argc, char** argv);

// Whether the call is one of the throwaway tests that CMake, Meson and Autoconf compile under
// names that never come again.
bool IsConfigureProbe(const Strings& argv, const fs::path& cwd);

}  // namespace kiln::shim
