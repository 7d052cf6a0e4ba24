#include "project/recipe/finish.h"

#include "audit/check.h"
#include "package/wheel.h"
#include "project/python/finish_wheel.h"
#include "project/recipe/variables.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

audit::OutputCheck CheckFor(const Workshop& workshop, const Node& node, const PhaseRun& run,
                            const fs::path& outputs) {
  const toolchain::Toolchain& tools = workshop.machine.tools;
  audit::OutputCheck check{.python = tools.python,
                           .backend = tools.backend,
                           .archs = python::ArchsOfEveryKernel(tools, run.report()),
                           .build_folders = {run.work()},
                           .env = workshop.env,
                           .confinement = workshop.confinement};
  if (const Strings imports = node.AttrWords("pythonImportsCheck"); !imports.empty()) {
    check.imports = imports;
  }
  if (!node.AttrText("dontUsePythonImportsCheck").empty()) check.imports = Strings();

  Strings python_path = InputSettings::Of(node, workshop).python_path;
  if (check.env.contains("PYTHONPATH")) python_path.push_back(check.env["PYTHONPATH"]);
  if (!python_path.empty()) check.env["PYTHONPATH"] = Join(python_path, ":");
  if (check.confinement) {
    check.confinement->readable.push_back(outputs);
    for (const fs::path& path : workshop.ReadableFor(node))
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

void CheckImports(const Workshop& workshop, const Node& node, const PhaseRun& run,
                  const fs::path& outputs) {
  if (node.AttrWords("pythonImportsCheck").empty()) return;
  audit::OutputCheck check = CheckFor(workshop, node, run, outputs);
  const fs::path site = outputs / "out" / workshop.machine.SitePackages();
  check.output = toolchain::Present(site) ? site : outputs / "out";
  audit::CheckOutput(workshop.context.store, check);
}

fs::path FinishPackage(const Workshop& workshop, const PhaseRun& run, const fs::path& outputs,
                       const fs::path& scratch) {
  const Node& node = workshop.recipe.Root();
  const toolchain::Toolchain& tools = workshop.machine.tools;
  audit::OutputCheck check = CheckFor(workshop, node, run, outputs);
  // A wheel holds copies of what split outputs reach by links and paths, so each can fail alone.
  if (run.Wheel().empty() || node.outputs.size() > 1) CheckImports(workshop, node, run, outputs);
  if (run.Wheel().empty()) {
    if (check.imports || !InputSettings::Of(node, workshop).has_torch) return {};
    check.output = outputs / "out";
    check.imports = PackagesIn(check.output);
    if (!check.imports->empty()) audit::CheckOutput(workshop.context.store, check);
    return {};
  }

  package::Wheel wheel = package::Wheel::Open(run.Wheel());
  python::MakeTagsHonest(wheel, tools.python);
  if (InputSettings::Of(node, workshop).has_torch) {
    python::RecordToolchain(wheel, tools, python::ArchsOfAnyKernel(tools, run.report()));
  }
  check.output = wheel.Write(scratch, package::SourceDateEpoch(workshop.context.env));
  audit::CheckOutput(workshop.context.store, check);
  return check.output;
}

}  // namespace kiln::project::recipe
