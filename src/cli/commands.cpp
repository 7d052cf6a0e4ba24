#include "cli/cache.h"
#include "cli/run.h"
#include "cli/subcommand.h"
#include "cli/worker.h"

namespace kiln::cli {

std::vector<Subcommand> AllCommands() {
  std::vector<Subcommand> commands;
  commands.push_back(RunCommand());
  commands.push_back(CacheCommand());
  commands.push_back(WorkerCommand());
  return commands;
}

}  // namespace kiln::cli
