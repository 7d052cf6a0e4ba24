#include "project/recipe/finish.h"

#include "audit/check.h"
#include "package/wheel.h"
#include "project/finish_wheel.h"
#include "project/recipe/variables.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

audit::OutputCheck CheckFor(const RecipeBuild& build, const Node& node, const PhaseRun& run,
                            const fs::path& outputs) {
  const toolchain::Toolchain& tools = build.machine.tools;
  audit::OutputCheck check{.python = tools.python,
                           .backend = tools.backend,
                           .archs = ArchsOfEveryKernel(tools, run.report()),
                           .build_folders = {run.work()},
                           .env = build.env,
                           .confinement = build.confinement};
  if (const Strings imports = node.AttrWords("pythonImportsCheck"); !imports.empty()) {
    check.imports = imports;
  }
  if (!node.AttrText("dontUsePythonImportsCheck").empty()) check.imports = Strings();

  Strings python_path = InputSettings::Of(node, build).python_path;
  if (check.env.contains("PYTHONPATH")) python_path.push_back(check.env["PYTHONPATH"]);
  if (!python_path.empty()) check.env["PYTHONPATH"] = Join(python_path, ":");
  if (check.confinement) {
    check.confinement->readable.push_back(outputs);
    for (const fs::path& path : build.ReadableFor(node))
      check.confinement->readable.push_back(path);
  }
  return check;
}

// The Python packages directly in `folder`, which is how the kernel builder's derivation ends.
Strings PackagesIn(const fs::path& folder) {
  Strings names;
  for (const fs::path& entry : ListFolder(folder)) {
    if (toolchain::Present(entry / "__init__.py")) names.push_back(entry.filename());
  }
  return names;
}

}  // namespace

void CheckImports(const RecipeBuild& build, const Node& node, const PhaseRun& run,
                  const fs::path& outputs) {
  if (node.AttrWords("pythonImportsCheck").empty()) return;
  audit::OutputCheck check = CheckFor(build, node, run, outputs);
  const fs::path site = outputs / "out" / build.machine.SitePackages();
  check.output = toolchain::Present(site) ? site : outputs / "out";
  audit::CheckOutput(build.context.store, check);
}

fs::path FinishPackage(const RecipeBuild& build, const PhaseRun& run, const fs::path& outputs,
                       const fs::path& scratch) {
  const Node& node = build.recipe.Root();
  const toolchain::Toolchain& tools = build.machine.tools;
  audit::OutputCheck check = CheckFor(build, node, run, outputs);
  // A wheel holds copies of what split outputs reach by links and paths, so each can fail alone.
  if (run.Wheel().empty() || node.outputs.size() > 1) CheckImports(build, node, run, outputs);
  if (run.Wheel().empty()) {
    if (check.imports || !InputSettings::Of(node, build).has_torch) return {};
    check.output = outputs / "out";
    check.imports = PackagesIn(check.output);
    if (!check.imports->empty()) audit::CheckOutput(build.context.store, check);
    return {};
  }

  package::Wheel wheel = package::Wheel::Open(run.Wheel());
  MakeTagsHonest(wheel, tools.python);
  if (InputSettings::Of(node, build).has_torch) {
    RecordToolchain(wheel, tools, ArchsOfAnyKernel(tools, run.report()));
  }
  check.output = wheel.Write(scratch, package::SourceDateEpoch(build.context.env));
  audit::CheckOutput(build.context.store, check);
  return check.output;
}

}  // namespace kiln::project::recipe
