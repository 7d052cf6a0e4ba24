#pragma once

#include "cli/subcommand.h"

// The commands whose files offer nothing else.
namespace kiln::cli {

Subcommand BuildCommand();
Subcommand CacheCommand();
Subcommand CompletionCommand();
Subcommand IndexCommand();
Subcommand InitCommand();
Subcommand PlanCommand();
Subcommand RunCommand();
Subcommand UploadCommand();
Subcommand WorkerCommand();

}  // namespace kiln::cli
