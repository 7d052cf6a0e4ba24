#include <fmt/core.h>

#include <memory>

#include "base/log.h"
#include "cli/commands.h"
#include "project/hub/scaffold.h"

namespace kiln::cli {

Subcommand InitCommand() {
  const auto name = std::make_shared<std::string>();
  const auto run = [name] {
    const fs::path folder = project::hub::Scaffold(*name);
    fmt::print("{}\n", folder.string());
    log::Info(
        fmt::format("next: cd {} && torchkiln build . && python -m pytest", ShellQuote(*name)));
    return 0;
  };
  return {.name = "init",
          .summary = "Start a kernel project that builds and passes its test",
          .example = "torchkiln init my-kernel",
          .options = {{"NAME", "", "The folder to create; its last part names the kernel",
                       name.get(), true}},
          .run = run};
}

}  // namespace kiln::cli
