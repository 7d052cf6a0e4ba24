#include "project/hub/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/embedded.h"
#include "base/error.h"
#include "project/hub/commands.h"

namespace kiln::project::hub {
namespace {

std::string ChooseOpsId(const std::string& given, const Project& project) {
  if (given.empty()) return project.digest.Hex().substr(0, 10);
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (given.size() <= 64 && std::ranges::all_of(given, allowed)) return given;
  throw InputError(fmt::format("--ops-id: '{}' cannot be part of a C identifier", given),
                   "use up to 64 letters, digits and underscores");
}

void GenerateFiles(Plan& plan) {
  const Framework framework = plan.target.framework;
  std::string_view name = framework == Framework::kTorch ? "ops_torch" : "ops_python";
  if (framework == Framework::kTvmFfi) name = "ops_tvm_ffi";
  std::string ops(Embedded(fmt::format("project/hub/data/{}.py.in", name)));
  ops = ReplaceAll(ops, "@OPS@", plan.ops_name);
  ops = ReplaceAll(ops, "@MODULE@", plan.project.manifest.module_name);
  plan.generated[plan.OpsFile()] = ReplaceAll(ops, "@ID@", plan.ops_id);
  if (framework == Framework::kTorch) {
    // In a folder named torch-ext on the include path, "../torch-ext/registration.h" finds it too.
    plan.generated[plan.GeneratedIncludeDir() / "registration.h"] =
        Embedded("project/hub/data/registration.h.in");
  }
}

}  // namespace

Plan MakePlan(const Context& context, const fs::path& build_dir, bool download) {
  Plan plan{.project = OpenProject(context.store, context.options.source), .build_dir = build_dir};
  plan.target = ChooseTarget(plan.project.manifest, context);
  CheckRegistrations(context.store, plan.project, plan.target.python.executable);
  plan.units = CollectUnits(plan.project, plan.target);
  for (const std::string& name : plan.units.depends) {
    if (std::optional<Dependency> found =
            FindDependency(name, context, plan.target.python, download)) {
      plan.dependencies.push_back(std::move(*found));
    } else {
      plan.missing.push_back(name);
    }
  }
  plan.ops_id = ChooseOpsId(context.options.hub.ops_id, plan.project);
  plan.ops_name =
      fmt::format("_{}_{}_{}", plan.project.manifest.module_name, plan.target.backend, plan.ops_id);
  GenerateFiles(plan);
  if (plan.target.framework != Framework::kPythonOnly) AddCommands(context.env, plan);
  return plan;
}

}  // namespace kiln::project::hub
