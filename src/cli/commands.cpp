#include "cli/subcommand.h"

namespace kiln::cli {

std::vector<Subcommand> AllCommands() {
  std::vector<Subcommand> commands;
  return commands;
}

}  // namespace kiln::cli
