#pragma once

#include <optional>

#include "cli/options.h"

namespace kiln::cli {

// If the program was started in the place of a compiler or of ninja, or by `torchkiln.enable()`,
// does that work and returns the exit status.
std::optional<int> RunIfLauncher(int argc, char** argv);

// Those of `flags` that a launcher takes, but for --arch, as they would be typed.
Strings FlagsForLaunchers(CompileFlags flags);

}  // namespace kiln::cli
