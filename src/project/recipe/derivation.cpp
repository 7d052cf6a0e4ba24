#include "project/recipe/derivation.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "project/extensions.h"
#include "project/recipe/phases.h"
#include "project/recipe/variables.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

// The Python packages directly in `folder`, which is how the kernel builder's derivation ends.
Strings PackagesIn(const fs::path& folder) {
  Strings names;
  for (const fs::path& entry : ListFolder(folder)) {
    if (toolchain::Present(entry / "__init__.py")) names.push_back(entry.filename());
  }
  return names;
}

// A wheel holds copies of what split outputs reach by links and paths, so each can fail alone.
void ChoosePackagesToCheck(const RecipeBuild& build, const Node& node, const Artifact& artifact,
                           Product& product) {
  if (product.wheel && node.outputs.size() == 1) return;
  ProductFacts& facts = product.facts;
  const fs::path out = artifact.folder / "out";
  if (!node.AttrWords("pythonImportsCheck").empty()) {
    const fs::path site = out / build.machine.SitePackages();
    facts.packages = toolchain::Present(site) ? site : out;
    facts.package_imports = artifact.imports.value_or(Strings());
  } else if (artifact.is_requested && product.uses_torch && !artifact.imports && !product.wheel) {
    facts.package_imports = PackagesIn(out);
    if (!facts.package_imports.empty()) facts.packages = out;
  }
}

// A wheel stands for `out` too, unless that holds more than the wheel can.
Strings OutputsToList(const RecipeBuild& build, const Node& node, const fs::path& folder,
                      bool has_wheel) {
  const auto in_wheel = [&](const fs::path& file) {
    return IsWithin(file, build.machine.SitePackages()) || IsWithin(file, "bin") ||
           IsWithin(file, "nix-support");
  };
  if (has_wheel && node.outputs.size() == 1 &&
      std::ranges::all_of(ListFiles(folder / node.outputs[0]), in_wheel)) {
    return {};
  }
  Strings outputs;
  for (const std::string& output : node.outputs) outputs.push_back(folder / output);
  return outputs;
}

// Such tests mostly skip themselves without one, and then pass.
void WarnIfNoGpu(const Node& node) {
  const Strings features = node.AttrWords("requiredSystemFeatures");
  for (const auto& [feature, device] :
       {std::pair{"cuda", "/dev/nvidiactl"}, {"rocm", "/dev/kfd"}}) {
    if (std::ranges::count(features, feature) == 0) continue;
    if (toolchain::Present(device) || toolchain::Present("/dev/dxg")) continue;
    log::Warn(fmt::format("the check {} requires a GPU for {}, and this machine has none",
                          node.name, feature),
              "its result says nothing of the GPU code");
  }
}

}  // namespace

Artifact ArtifactOf(const RecipeBuild& build, const Node& node, const fs::path& folder) {
  Artifact artifact{.name = node.name,
                    .is_requested = node.id == build.recipe.root,
                    .tools = build.machine.tools,
                    .env = build.env,
                    .confinement = build.confinement,
                    .folder = folder,
                    .folder_locks = build.folder() / "locks"};
  if (const Strings imports = node.AttrWords("pythonImportsCheck"); !imports.empty()) {
    artifact.imports = imports;
  }
  if (!node.AttrText("dontUsePythonImportsCheck").empty()) artifact.imports = Strings();
  return artifact;
}

Product ProduceDerivation(const RecipeBuild& build, const Node& node, const Artifact& artifact) {
  const bool is_check = std::ranges::count(build.recipe.checks, node.id) > 0;
  const InputSettings inputs = InputSettings::Of(node, build);
  toolchain::Toolchain used = artifact.tools;
  if (!inputs.has_torch) used.python.torch.reset();
  (artifact.is_requested || !node.attrs.contains("buildCommand") ? log::Info : log::Detail)(
      fmt::format("Building {} with {}", node.name, used.Describe()));
  if (is_check) WarnIfNoGpu(node);
  PhaseRun run(build, node, artifact.folder);
  Product product = run.Run(artifact.is_requested, is_check);
  if (is_check) log::Info(fmt::format("The check {} passed", node.name));
  product.uses_torch = inputs.has_torch;
  product.facts.import_path = inputs.python_path;
  product.facts.import_readable = {artifact.folder};
  for (const fs::path& path : ReadableBy(node, build))
    product.facts.import_readable.push_back(path);
  ChoosePackagesToCheck(build, node, artifact, product);
  if (!artifact.is_requested) return product;
  product.facts.listed = OutputsToList(build, node, artifact.folder, product.wheel.has_value());
  if (const fs::path source = run.Source(); !source.empty()) {
    const fs::path project = Absolute(node.AttrText("sourceRoot"), source.parent_path());
    // --backend is an argument of the recipe, which may rightly have no use for it.
    DeclaredExtensions(IsWithin(project, source) ? project : source, source)
        .Judge(artifact, false, product);
  }
  return product;
}

}  // namespace kiln::project::recipe
