#pragma once

#include "base/environment.h"
#include "base/files.h"

namespace kiln::source {

// Applies a unified diff, as `git diff` or `diff -u` writes it, to the files under `tree`. Throws
// InputError, with the hunks that failed, if it does not fit; nothing is changed then.
void ApplyPatch(const fs::path& patch, const fs::path& tree, const Environment& env);

}  // namespace kiln::source
