#pragma once

#include "cli/subcommand.h"

namespace kiln::cli {

Subcommand WorkerCommand();

}  // namespace kiln::cli
