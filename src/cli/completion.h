#pragma once

#include "cli/subcommand.h"

namespace kiln::cli {

Subcommand CompletionCommand();

}  // namespace kiln::cli
