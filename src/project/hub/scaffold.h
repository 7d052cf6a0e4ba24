#pragma once

#include "base/files.h"

namespace kiln::project::hub {

// Writes a small kernel project, named after `folder`, with CUDA and CPU kernels and a test.
// Returns its absolute path. Throws InputError for a bad name, or a folder that is in use.
fs::path Scaffold(const fs::path& folder);

}  // namespace kiln::project::hub
