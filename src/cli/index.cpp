#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "audit/report.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "package/simple_index.h"

namespace kiln::cli {
namespace {

struct IndexFlags {
  std::string folder;
  bool json = false;
};

int RunIndex(const IndexFlags& flags) {
  const package::IndexSummary index = package::WriteSimpleIndex(flags.folder);
  if (flags.json) {
    PrintJson({{"index", index.folder.string()},
               {"wheels", index.wheels},
               {"projects", index.projects},
               {"labels", index.labels}});
  } else {
    fmt::print("{}\n", index.folder.string());
  }
  log::Info(fmt::format("indexed {} of {}", audit::Counted(index.wheels, "wheel"),
                        audit::Counted(index.projects.size(), "project")));
  return 0;
}

}  // namespace

Subcommand IndexCommand() {
  const auto flags = std::make_shared<IndexFlags>();
  return {.name = "index",
          .summary = "Write a static package index over a folder of wheels, for pip and uv",
          .example = "torchkiln index dist && python -m http.server --directory dist",
          .options = {{"DIR", "", "The folder of wheels; the index goes in DIR/simple",
                       &flags->folder, true},
                      {"--json", "", "Print the result as one JSON object", &flags->json}},
          .run = [flags] { return RunIndex(*flags); }};
}

}  // namespace kiln::cli
