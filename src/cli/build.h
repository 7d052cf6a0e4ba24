#pragma once

#include "cli/subcommand.h"

namespace kiln::cli {

Subcommand BuildCommand();
Subcommand PlanCommand();
Subcommand InitCommand();

}  // namespace kiln::cli
