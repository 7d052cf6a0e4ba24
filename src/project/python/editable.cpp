// What is built lies in the user's folder, where the backend puts it. The wheel holds nothing for
// the pipeline to finish, audit or reuse.
#include "project/python/editable.h"

#include <fmt/core.h>

#include "base/log.h"
#include "project/python/conventions.h"
#include "project/python/pep517.h"
#include "project/script.h"
#include "project/script_sandbox.h"
#include "shim/layout.h"

namespace kiln::project::python {
namespace {

fs::path BuildEditable(const Context& context, const toolchain::Toolchain& tools) {
  const BuildOptions& options = context.options;
  const fs::path project = fs::canonical(options.source);
  const BuildSystem system = BuildSystem::Read(project, options.source);
  const TempDir work(shim::PlainTemporaryFolder());
  const TempDir own(shim::PlainTemporaryFolder());
  ScriptSetup setup{.env = ScriptEnvironment(context, tools),
                    .program = tools.python.executable,
                    .cwd = project,
                    .work = work.path(),
                    .source = project,
                    .original = project,
                    .fixed = {own.path()}};
  ForceBackend(tools.backend, setup.env);
  NameGpus(tools, setup.env);
  for (const std::string& name :
       ForceBuildVariables(TryReadFile(project / "setup.py").value_or("")))
    setup.env.emplace(name, "TRUE");
  setup.confinement = ScriptConfinement(context, tools, setup.env);
  if (setup.confinement) {
    std::erase(setup.confinement->readable, project);
    setup.confinement->writable.push_back(project);
  }

  log::Info(fmt::format("Building {} in place with {}", options.source, tools.Describe()));
  ScriptRunner scripts(context, tools, setup);
  const WheelResult result = BuildWheel(context, tools.python, scripts,
                                        {.project = project,
                                         .system = system,
                                         .config_settings = options.python.config_settings,
                                         .results = work / "results",
                                         .support = own.path()});
  if (result.wheel.empty()) {
    scripts.Fail(fmt::format("the build of {} failed", options.source), result.log);
  }
  scripts.Succeed();
  // In a folder of its own, so that it is never taken for a release.
  fs::path wheel = options.output / "editable" / result.wheel.filename();
  WriteFileAtomically(wheel, ReadFile(result.wheel));
  return wheel;
}

}  // namespace

BuildPlan PlanEditable(const Context& context) {
  Artifact editable{
      .name = context.options.source,
      .tools = toolchain::Discover(context.store, context.options.toolchain, context.env)};
  editable.produce = [&context, tools = editable.tools](const fs::path& /*scratch*/) {
    return Product{.facts = {.listed = {BuildEditable(context, tools)}}};
  };
  return {editable};
}

}  // namespace kiln::project::python
