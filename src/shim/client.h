#pragma once

#include <functional>
#include <optional>

#include "base/files.h"
#include "base/text.h"
#include "compile/request.h"

namespace kiln::shim {

// Does the server's work in this process, as kFlagsVariable says.
struct OwnEngine {
  std::function<Strings(const Strings& argv)> retarget;  // See retarget.h.
  std::function<compile::Outcome(const compile::Request&)> compile;
};

// If the program was started in a compiler's place, does that work and returns the exit status:
//
//   torchkiln COMPILER ARG...             as a launcher: through the server, else on its own
//   torchkiln --as-compiler REAL ARG...   from a shim: through the server, else REAL itself
//   torchkiln --run-ahead SHIM ARG...     tells the server that this call is likely to come
std::optional<int> RunIfShim(int argc, char** argv, const OwnEngine& own);

// Whether the call is one of the throwaway tests that CMake, Meson and Autoconf compile under
// names that never come again.
bool IsConfigureProbe(const Strings& argv, const fs::path& cwd);

}  // namespace kiln::shim
