#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "project/extensions.h"
#include "project/python/conventions.h"
#include "project/python/installer.h"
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
  source::Source source;
  std::vector<source::Patch> patches;
  std::shared_ptr<const TempDir> layer_folder;
};

bool IsForOtherMachines(const BuildOptions& options) {
  return options.matrix.policy.portable || !options.matrix.python.empty();
}

void AddKeyParts(const PackageBuild& build, Hasher& key) {
  key.Add(IsForOtherMachines(build.context.options) ? "elsewhere" : "here");
  key.Add(build.source.digest).Add(build.source.subdirectory.native());
  for (const source::Patch& patch : build.patches) key.Add("patch").Add(patch.bytes);
  key.Add(build.artifact.source_record->ToJson().dump());
  for (const std::string& wheel : build.context.options.python.build_with) {
    key.Add("with").Add(build.context.store.FileDigest(wheel).value_or(Digest()));
  }
  for (const std::string& setting : build.context.options.python.config_settings) {
    key.Add("setting").Add(setting);
  }
}

TempDir MakeWorkFolder(const fs::path& scratch) {
  return TempDir(shim::IsPlainPath(scratch) ? scratch : shim::PlainTemporaryFolder());
}

// `own` is ours, which the scripts may read.
ScriptSetup SetUpScripts(const PackageBuild& build, const fs::path& top, const fs::path& work,
                         const fs::path& own) {
  ScriptSetup setup{.env = build.artifact.env,
                    .confinement = build.artifact.confinement,
                    .program = build.artifact.tools.python.executable,
                    .cwd = Absolute(build.source.subdirectory, top),
                    .work = work,
                    .source = top,
                    .original = build.source.original,
                    .fixed = build.source.git_objects,
                    .linked_data = build.source.linked_data};
  setup.fixed.push_back(own);
  if (build.layer_folder) setup.fixed.push_back(build.artifact.layer);
  const std::string script = TryReadFile(top / build.source.subdirectory / "setup.py").value_or("");
  for (const std::string& name : ForceBuildVariables(script)) {
    if (setup.env.emplace(name, "TRUE").second) {
      log::Note(fmt::format("setting {}=TRUE, so that the project builds from source", name));
    }
  }
  return setup;
}

// setuptools goes on without an Extension that is `optional`.
void WarnOfSkippedExtensions(const std::string& log, Product& product) {
  for (const std::string& line : SplitLines(log)) {
    const std::size_t at = line.find("building extension \"");
    if (at == std::string::npos || !Contains(line, "\" failed")) continue;
    product.facts.warnings.push_back("the wheel lacks an extension: " + line.substr(at));
    log::Warn(product.facts.warnings.back(), "-v shows why");
  }
}

Product ProduceWheel(const PackageBuild& build, const fs::path& scratch) {
  const Context& context = build.context;
  const Artifact& artifact = build.artifact;
  const TempDir work = MakeWorkFolder(scratch);
  const TempDir own = MakeWorkFolder(scratch);
  const auto [top, copied] = build.source.copy_to(work / "source");
  for (const source::Patch& patch : build.patches) patch.Apply(top, context.env);
  const fs::path project = Absolute(build.source.subdirectory, top);
  const BuildSystem system = BuildSystem::Read(project, artifact.name);
  if (IsWithin(fs::canonical(project), fs::canonical(work.path()))) MendProjectFile(project);
  const DeclaredExtensions declared(project, top);

  log::Info(fmt::format("Building {} with {}", artifact.name, artifact.tools.Describe()));
  ScriptRunner scripts(context, artifact.tools, SetUpScripts(build, top, work.path(), own.path()));
  const WheelJob job{.project = project,
                     .system = system,
                     .config_settings = context.options.python.config_settings,
                     .results = work / "results",
                     .support = own.path(),
                     .layer = artifact.layer,
                     .for_other_machines = IsForOtherMachines(context.options)};
  const WheelResult result = BuildWheel(context, artifact.tools.python, scripts, job);
  if (result.wheel.empty()) {
    scripts.Fail(fmt::format("the build of {} failed", artifact.name), result.log);
  }
  Product product = scripts.Succeed();
  if (copied != build.source.digest) product.evidence.gap = kSourceChanged;
  product.wheel = package::Wheel::Open(result.wheel);
  WarnOfSkippedExtensions(result.log, product);
  declared.Judge(artifact, !context.options.toolchain.backend.empty(), product);
  return product;
}

}  // namespace

BuildPlan PlanPackage(const Context& context) {
  const BuildOptions& options = context.options;
  const source::SourceSpec spec = source::SourceSpec::Parse(options.source);
  const std::string& origin =
      options.python.origin.empty() ? options.source : options.python.origin;
  const source::SourceSpec origin_spec = source::SourceSpec::Parse(origin);
  Artifact wheel{.name = origin_spec.Shown(),
                 .tools = toolchain::Discover(context.store, options.toolchain, context.env)};
  wheel.env = ScriptEnvironment(context, wheel.tools);
  ForceBackend(wheel.tools.backend, wheel.env);
  NameGpus(wheel.tools, wheel.env);
  wheel.confinement = ScriptConfinement(context, wheel.tools, wheel.env);
  const source::SourceOptions from{context.store,
                                   {wheel.tools.python.executable, context.env, options.offline},
                                   {options.output, context.store.root()},
                                   options.python.exclude};
  std::vector<source::Patch> patches;
  for (const std::string& file : options.python.patches)
    patches.push_back(source::Patch::Read(file));

  source::Source opened = source::OpenSource(spec, from);

  Strings patch_texts;
  for (const source::Patch& patch : patches) patch_texts.push_back(patch.bytes);
  const std::string& pinned = opened.pinned.empty() ? origin : opened.pinned;
  wheel.source_record = SourceRecord::Of(pinned, options, wheel.tools, patch_texts);
  if (origin_spec.IsLocal()) wheel.local_source = Contains(pinned, "://") ? pinned : wheel.name;

  std::shared_ptr<const TempDir> layer_folder;
  if (!options.python.build_with.empty()) {
    TempDir scratch = context.store.MakeScratch();
    layer_folder = std::make_shared<const TempDir>(
        shim::IsPlainPath(scratch.path()) ? std::move(scratch) : MakeWorkFolder(scratch.path()));
    wheel.layer = *layer_folder / "site-packages";
    InstallFiles(wheel.tools.python, options.python.build_with, context.env, wheel.layer);
  }

  const auto build = std::make_shared<const PackageBuild>(
      PackageBuild{context, wheel, std::move(opened), patches, layer_folder});
  wheel.key_parts = [build](Hasher& key) { AddKeyParts(*build, key); };
  wheel.produce = [build](const fs::path& scratch) { return ProduceWheel(*build, scratch); };
  return {wheel};
}

}  // namespace kiln::project::python
