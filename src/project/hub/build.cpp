#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "compile/cache/real_paths.h"
#include "compile/command/clangd.h"
#include "project/hub/assemble.h"
#include "project/hub/hipify.h"
#include "project/hub/hub.h"
#include "project/hub/planner.h"
#include "toolchain/probe.h"

namespace kiln::project::hub {
namespace {

void RequireBuildable(const Plan& plan) {
  const Target& target = plan.target;
  if (target.framework != Framework::kPythonOnly && !target.tools) {
    throw InputError(fmt::format("building for {} is not supported yet", target.backend),
                     "`torchkiln plan` shows the steps; cuda, rocm and cpu can be built");
  }
  if (!plan.missing.empty()) {
    Strings hints;
    for (const std::string& name : plan.missing) hints.push_back(HowToGet(name));
    throw InputError(fmt::format("{} depends on {}, which was not found",
                                 plan.project.manifest.path.string(), Join(plan.missing, " and ")),
                     Join(hints, "; "));
  }
  if (target.framework == Framework::kTorch &&
      !toolchain::Present(target.python.include_dir / "Python.h")) {
    throw InputError(fmt::format("{} has no Python.h", target.python.include_dir.string()),
                     "install Python's development files (python3-dev on Debian)");
  }
}

void CompileModule(const Context& context, const Plan& plan, const PlannedCommand& link) {
  const auto request = [&](const PlannedCommand& command) {
    return compile::Request{command.argv, command.cwd, context.env, RootsOf(plan)};
  };
  for (const auto& [path, text] : plan.generated) WriteFile(path, text);
  if (plan.target.backend == "rocm") Hipify(context, plan);
  std::vector<compile::Request> compiles;
  for (const PlannedCommand& command : plan.compiles) compiles.push_back(request(command));
  context.compiler.RunAll(compiles);
  context.compiler.RunAll({request(link)});
}

// The build's own folder does not last, so clangd gets another with the generated headers.
void DescribeToClangd(const Context& context, const Plan& plan) {
  const fs::path folder = compile::ClangdFolder(plan.project.root) / "generated";
  std::vector<compile::Request> requests;
  for (const PlannedCommand& command : plan.compiles) {
    compile::Request& request =
        requests.emplace_back(compile::Request{{}, command.cwd, context.env});
    for (const std::string& word : command.argv)
      request.argv.push_back(ReplaceAll(word, plan.build_dir.native(), folder.native()));
  }
  std::map<fs::path, std::string> headers;
  for (const auto& [path, text] : plan.generated) {
    if (path.extension() == ".h")
      headers["generated" / path.lexically_relative(plan.build_dir)] = text;
  }
  compile::WriteCompileCommands(plan.project.root, requests, headers);
}

// Why the variant cannot be imported here although nothing is wrong with it, or "".
std::string ObstacleToImport(const Plan& plan) {
  const Target& target = plan.target;
  const std::string_view native = toolchain::BackendName(toolchain::DefaultBackend(target.python));
  if (!plan.link && !target.python.torch) return "Torch is not installed";
  if (!plan.link && target.backend != native && target.backend != "cpu") {
    return fmt::format("this Torch has no {} backend", target.backend);
  }
  for (const std::string& name : ForBackend(plan.project.manifest.python_depends, target.backend)) {
    const auto has = [&](const fs::path& site) {
      return toolchain::Present(site / ImportNameOf(name));
    };
    if (std::ranges::none_of(target.python.sys_path, has)) return name + " is not installed";
  }
  return "";
}

Product ProduceVariant(const Context& context, const Plan& plan, const fs::path& scratch) {
  if (plan.link && compile::AsksForRealPaths(context.env)) DescribeToClangd(context, plan);
  if (plan.link) CompileModule(context, plan, *plan.link);
  const fs::path staged = scratch / plan.target.variant;
  AssembleVariant(context, plan, staged);
  return {.variant = staged,
          .facts = {.archs = plan.units.covered_archs,
                    .build_folders = {plan.project.root, plan.build_dir}}};
}

}  // namespace

BuildPlan PlanKernel(const Context& context) {
  const auto folder = std::make_shared<const TempDir>(context.store.MakeScratch());
  const auto plan = std::make_shared<const Plan>(MakePlan(context, *folder / "build"));
  RequireBuildable(*plan);
  const Target& target = plan->target;
  Artifact variant{.name = target.variant,
                   .tools = target.tools.value_or(toolchain::Toolchain{.python = target.python}),
                   .env = context.env};
  // Without Torch, nothing has loaded the CUDA runtime yet.
  if (variant.tools.cuda && target.framework == Framework::kTvmFfi) {
    const std::string others = Lookup(variant.env, "LD_LIBRARY_PATH");
    variant.env["LD_LIBRARY_PATH"] =
        (others.empty() ? "" : others + ":") + variant.tools.cuda->LibraryDir().string();
  }
  if (const std::string obstacle = ObstacleToImport(*plan); !obstacle.empty()) {
    log::Warn(fmt::format("not checking that {} imports: {}", target.variant, obstacle));
    variant.imports = Strings{};
  }
  // No key: with no script to run, looking up each command is as quick.
  variant.produce = [&context, folder, plan](const fs::path& scratch) {
    return ProduceVariant(context, *plan, scratch);
  };
  return {variant};
}

}  // namespace kiln::project::hub
