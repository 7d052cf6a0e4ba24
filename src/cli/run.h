#pragma once

#include "cli/subcommand.h"

namespace kiln::cli {

Subcommand RunCommand();

}  // namespace kiln::cli
