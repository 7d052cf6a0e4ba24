#include "cli/build.h"

#include <fmt/core.h>

#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "cli/options.h"
#include "project/front_end.h"

namespace kiln::cli {
namespace {

void PrintBuilt(const project::BuildResult& result, const engine::Totals& totals, bool json) {
  const Strings outputs(result.outputs.begin(), result.outputs.end());
  if (!json) {
    for (const std::string& output : outputs) fmt::print("{}\n", output);
    return;
  }
  PrintJson(
      {{"outputs", outputs},
       {"steps", {{"run", totals.run}, {"cached", totals.cached}, {"fallback", totals.fallback}}},
       {"peak_memory_bytes", totals.peak_memory_bytes}});
}

int RunBuild(ProjectFlags& flags) {
  const project::SourceKind kind = project::KindOf(flags.options.source);
  flags.Resolve();
  Session session(flags.common.session, flags.common.env);
  compile::Compiler compiler(session.engine(), flags.options.compile);
  const project::BuildResult result = project::FrontEndFor(kind).build(
      {flags.options, flags.common.env, session.store(), session.engine(), compiler});

  const std::string summary = session.Finish();
  PrintBuilt(result, session.engine().totals(), flags.json);
  std::fflush(stdout);
  Strings names;
  for (const fs::path& output : result.outputs) names.push_back(output.filename());
  log::Info(fmt::format("built {} {}", Join(names, ", "), summary));
  return 0;
}

}  // namespace

Subcommand BuildCommand() {
  const auto flags = std::make_shared<ProjectFlags>();
  return {
      .name = "build",
      .summary = "Build a Hub kernel, a Python package or a Nix recipe, and check that it loads",
      .example = "torchkiln build examples/rmsnorm --arch '8.0;9.0' -o dist",
      .options = flags->Describe(),
      .run = [flags] { return RunBuild(*flags); }};
}

}  // namespace kiln::cli
