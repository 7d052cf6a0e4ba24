#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "project/hub/hub.h"
#include "project/hub/planner.h"

namespace kiln::project::hub {
namespace {

std::vector<PlannedCommand> AllCommandsOf(const Plan& plan) {
  std::vector<PlannedCommand> commands = plan.compiles;
  if (plan.link) commands.push_back(*plan.link);
  return commands;
}

nlohmann::json PlanAsJson(const Plan& plan, const fs::path& output) {
  const Target& target = plan.target;
  nlohmann::json json = {{"kind", "hub"},
                         {"name", plan.project.manifest.name},
                         {"version", plan.project.manifest.version},
                         {"edition", plan.project.manifest.edition},
                         {"backend", target.backend},
                         {"variant", target.variant},
                         {"ops_name", plan.ops_name},
                         {"archs", plan.units.built_archs},
                         {"outputs", Strings{output}},
                         {"python", target.python.executable.string()},
                         {"toolchain", target.tools ? target.tools->Describe() : ""},
                         {"missing", plan.missing},
                         {"build_dir", plan.build_dir.string()},
                         {"generated", nlohmann::json::object()},
                         {"commands", nlohmann::json::array()}};
  for (const auto& [path, text] : plan.generated) json["generated"][path.string()] = text;
  for (const PlannedCommand& command : AllCommandsOf(plan)) {
    json["commands"].push_back({{"argv", command.argv},
                                {"cwd", command.cwd.string()},
                                {"inputs", Strings(command.inputs.begin(), command.inputs.end())},
                                {"output", command.output.string()}});
  }
  return json;
}

std::string PlanAsText(const Plan& plan, const fs::path& output) {
  std::string text = fmt::format("{} version {}, for {}\n", plan.project.manifest.name,
                                 plan.project.manifest.version, plan.target.backend);
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("  {:<10} {}\n", label, value);
  };
  if (plan.target.tools) line("toolchain", plan.target.tools->Describe());
  for (const Dependency& found : plan.dependencies) {
    line("depends", fmt::format("{} in {}", found.name, found.root.string()));
  }
  for (const std::string& name : plan.missing) line("missing", name + ": " + HowToGet(name));
  for (std::size_t i = 0; i < plan.compiles.size(); ++i) {
    const Unit& unit = plan.units.units[i];
    const std::string archs =
        Join(toolchain::ArchTexts(unit.cuda_archs), " ") + Join(unit.rocm_archs, " ");
    line("compile", unit.source.string() + (archs.empty() ? "" : " for " + archs));
    if (log::IsVerbose()) line("", ShellJoin(plan.compiles[i].argv));
  }
  if (plan.link) line("link", plan.link->output.filename());
  if (plan.link && log::IsVerbose()) line("", ShellJoin(plan.link->argv));
  line("write", output);
  return text;
}

}  // namespace

std::string DescribeKernel(const Context& context, nlohmann::json& json) {
  // A real build works in the store. This folder only gives the commands a place.
  const Plan plan = MakePlan(context, context.options.output / ".build", /*download=*/false);
  const fs::path output = context.options.output / plan.target.variant;
  json = PlanAsJson(plan, output);
  return PlanAsText(plan, output);
}

}  // namespace kiln::project::hub
