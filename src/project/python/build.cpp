#include <fmt/core.h>

#include <memory>

#include "base/log.h"
#include "project/extensions.h"
#include "project/python/conventions.h"
#include "project/python/pep517.h"
#include "project/python/python.h"
#include "project/script.h"
#include "project/script_sandbox.h"
#include "shim/layout.h"
#include "source/patch.h"
#include "source/source.h"

namespace kiln::project::python {
namespace {

// All that is settled before anything is unpacked.
struct PackageBuild {
  const Context& context;
  Artifact artifact;
  source::SourceSpec spec;
  source::Source source;
};

void AddKeyParts(const PackageBuild& build, Hasher& key) {
  const PythonOptions& options = build.context.options.python;
  key.Add(build.source.digest).Add(build.spec.subdirectory.native());
  for (const std::string& patch : options.patches) key.Add("patch").Add(ReadFile(patch));
  for (const std::string& setting : options.config_settings) key.Add("setting").Add(setting);
}

TempDir MakeWorkFolder(const fs::path& scratch) {
  return TempDir(shim::IsPlainPath(scratch) ? scratch : shim::PlainTemporaryFolder());
}

// `own` is ours, which the scripts may read.
ScriptSetup SetUpScripts(const PackageBuild& build, const fs::path& top, const fs::path& work,
                         const fs::path& own) {
  ScriptSetup setup{build.artifact.env, build.artifact.confinement, work, top};
  const std::string script = TryReadFile(top / build.spec.subdirectory / "setup.py").value_or("");
  for (const std::string& name : ForceBuildVariables(script)) {
    if (setup.env.emplace(name, "TRUE").second) {
      log::Note(fmt::format("setting {}=TRUE, so that the project builds from source", name));
    }
  }
  if (setup.confinement) {
    std::vector<fs::path>& readable = setup.confinement->readable;
    readable.push_back(own);
    readable.insert(readable.end(), build.source.borrowed.begin(), build.source.borrowed.end());
  }
  return setup;
}

Product ProduceWheel(const PackageBuild& build, const fs::path& scratch) {
  const Context& context = build.context;
  const Artifact& artifact = build.artifact;
  const TempDir work = MakeWorkFolder(scratch);
  const TempDir own = MakeWorkFolder(scratch);
  const fs::path top = build.source.copy_to(work / "source");
  for (const std::string& patch : context.options.python.patches) {
    source::ApplyPatch(patch, top, context.env);
  }
  const fs::path project = Absolute(build.spec.subdirectory, top);
  const BuildSystem system = BuildSystem::Read(project, artifact.name);
  if (IsWithin(fs::canonical(project), fs::canonical(work.path()))) MendProjectFile(project);
  const DeclaredExtensions declared(project, top);

  log::Info(fmt::format("Building {} with {}", artifact.name, artifact.tools.Describe()));
  ScriptRunner scripts(context, artifact.tools, SetUpScripts(build, top, work.path(), own.path()));
  const WheelResult result = BuildWheel(context, artifact.tools.python, scripts,
                                        {.project = project,
                                         .system = system,
                                         .config_settings = context.options.python.config_settings,
                                         .results = work / "results",
                                         .support = own.path()});
  if (result.wheel.empty()) {
    scripts.Fail(fmt::format("the build of {} failed", artifact.name), result.log);
  }
  Product product = scripts.Succeed();
  product.wheel = package::Wheel::Open(result.wheel);
  declared.Judge(artifact, !context.options.toolchain.backend.empty(), product);
  return product;
}

}  // namespace

BuildPlan PlanPackage(const Context& context) {
  const BuildOptions& options = context.options;
  const source::SourceSpec spec = source::SourceSpec::Parse(options.source);
  Artifact wheel{.name = spec.Shown(),
                 .tools = toolchain::Discover(context.store, options.toolchain, context.env)};
  wheel.env = ScriptEnvironment(context, wheel.tools);
  ForceBackend(wheel.tools.backend, wheel.env);
  wheel.confinement = ScriptConfinement(context, wheel.tools, wheel.env);
  const source::SourceOptions from{context.store,
                                   {wheel.tools.python.executable, context.env, options.offline},
                                   {options.output, context.store.root()}};

  const auto build = std::make_shared<const PackageBuild>(
      PackageBuild{context, wheel, spec, source::OpenSource(spec, from)});
  wheel.key_parts = [build](Hasher& key) { AddKeyParts(*build, key); };
  wheel.produce = [build](const fs::path& scratch) { return ProduceWheel(*build, scratch); };
  return {wheel};
}

}  // namespace kiln::project::python
