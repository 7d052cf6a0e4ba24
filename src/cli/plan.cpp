#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/options.h"
#include "project/matrix.h"

namespace kiln::cli {
namespace {

int RunPlan(ProjectFlags& flags) {
  const project::SourceKind kind = flags.Resolve();
  Session session(flags.common.session, flags.common.env);
  compile::Compiler compiler(session.engine(), flags.options.compile);
  nlohmann::json json = nlohmann::json::object();
  const project::Context context{flags.options, flags.common.env, session.store(), session.engine(),
                                 compiler};
  const std::string text =
      project::IsMatrix(flags.options, kind)
          ? project::PlanMatrix(context, json)
          : project::OpenFrontEnd(flags.options.source).describe(context, json);
  session.Finish();
  if (flags.json) {
    PrintJson(json);
  } else {
    fmt::print("{}", text);
  }
  return 0;
}

}  // namespace

Subcommand PlanCommand() {
  const auto flags = std::make_shared<ProjectFlags>();
  return {.name = "plan",
          .summary = "Show what `build` would do, compiling and downloading nothing",
          .example = "torchkiln plan examples/rmsnorm --arch 9.0 -v",
          .options = flags->Describe(),
          .run = [flags] { return RunPlan(*flags); }};
}

}  // namespace kiln::cli
