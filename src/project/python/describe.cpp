#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "package/archive.h"
#include "project/python/pep517.h"
#include "project/python/python.h"
#include "project/script_sandbox.h"
#include "source/spec.h"

namespace kiln::project::python {
namespace {

// Unknown for a source that would have to be downloaded.
std::optional<BuildSystem> LocalBuildSystem(const source::SourceSpec& spec, store::Store& store) {
  if (spec.kind == source::SourceSpec::kFolder)
    return BuildSystem::Read(spec.location, spec.Shown());
  if (spec.kind != source::SourceSpec::kArchive) return std::nullopt;
  const TempDir scratch = store.MakeScratch();
  return BuildSystem::Read(package::ExtractArchive(spec.location, scratch / "sdist"), spec.Shown());
}

}  // namespace

std::string DescribePackage(const Context& context, nlohmann::json& json) {
  const BuildOptions& options = context.options;
  const source::SourceSpec spec = source::SourceSpec::Parse(options.source);
  const std::optional<BuildSystem> system = LocalBuildSystem(spec, context.store);
  const toolchain::Toolchain tools =
      toolchain::Discover(context.store, options.toolchain, context.env);
  const bool confined = ScriptConfinement(context, tools, {}).has_value();

  json["kind"] = "python";
  json["source"] = spec.Shown();
  json["source_kind"] = spec.KindName();
  json["build_backend"] = system ? nlohmann::json(system->backend) : nlohmann::json();
  json["build_requires"] = system ? nlohmann::json(system->requirements) : nlohmann::json();
  json["toolchain"] = tools.Describe();
  json["backend"] = toolchain::BackendName(tools.backend);
  json["archs"] = tools.Archs();
  json["patches"] = options.python.patches;
  json["config_settings"] = ConfigSettings(options.python.config_settings);
  json["sandbox"] = confined;
  json["network"] = !confined || options.allow_network;

  std::string text;
  const auto row = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("{:<15}{}\n", label, value);
  };
  row("source", fmt::format("{} ({})", spec.Shown(), spec.KindName()));
  row("patches", Join(options.python.patches, ", "));
  row("build backend", system ? system->backend : "known once the source is downloaded");
  row("it requires", system ? Join(system->requirements, ", ") : "");
  row("toolchain", tools.Describe());
  row("backend",
      fmt::format("{} {}", toolchain::BackendName(tools.backend), Join(tools.Archs(), ";")));
  row("sandbox", !confined ? "none" : options.allow_network ? "with network" : "without network");
  row("output", "a wheel in " + options.output.string());
  return text + "Its build scripts, which a plan does not run, choose what is compiled.\n";
}

}  // namespace kiln::project::python
