#include "cli/commands.h"

#include <memory>

#include "engine/slurm/worker.h"

namespace kiln::cli {

Subcommand WorkerCommand() {
  const auto folder = std::make_shared<std::string>();
  return {.name = "worker",
          .summary = "Run one step on a cluster node; --executor slurm starts this for you",
          .example = "torchkiln build . --executor slurm --slurm-nodes 4",
          .options = {{"FOLDER", "", "The folder that holds the step", folder.get(), true}},
          .run =
              [folder] {
                engine::slurm::ServeOrder(*folder);
                return 0;
              },
          .hidden = true};
}

}  // namespace kiln::cli
