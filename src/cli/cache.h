#pragma once

#include "cli/subcommand.h"

namespace kiln::cli {

Subcommand CacheCommand();

}  // namespace kiln::cli
