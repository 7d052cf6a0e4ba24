#pragma once

#include "cli/subcommand.h"

namespace kiln::cli {

Subcommand IndexCommand();
Subcommand UploadCommand();

}  // namespace kiln::cli
