#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "project/recipe/archs.h"
#include "project/recipe/prepare.h"
#include "project/recipe/recipe.h"

namespace kiln::project::recipe {
namespace {

// In the order in which they run.
Strings ScriptNames(const Node& node) {
  Strings names = {"buildCommand"};
  for (const std::string phase : {"Unpack", "Patch", "Configure", "Build", "Check", "Install",
                                  "Fixup", "InstallCheck", "Dist"}) {
    names.insert(
        names.end(),
        {"pre" + phase, ToLower(phase.substr(0, 1)) + phase.substr(1) + "Phase", "post" + phase});
  }
  for (const auto& [name, value] : node.attrs) {
    if (name.ends_with("Phase") && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  std::erase_if(names, [&](const std::string& name) { return !node.attrs.contains(name); });
  return names;
}

class PlanWriter {
 public:
  PlanWriter(const Context& context, const Recipe& recipe, const Inputs& inputs)
      : recipe_(recipe),
        root_(recipe.Root()),
        inputs_(inputs),
        folder_(context.options.output / FolderNameOf(root_)),
        exported_(root_.Exported()) {
    for (const auto& [name, value] : context.options.env) {
      if (exported_.contains(name)) exported_[name] = value;
    }
  }

  void Fill(nlohmann::json& json) const {
    json["pname"] = recipe_.pname;
    json["version"] = recipe_.version;
    json["outputs"] = root_.outputs;
    json["inputs"] = inputs_.names;
    json["imports_check"] = root_.AttrWords("pythonImportsCheck");
    json["broken"] = recipe_.broken;
    json["source"] = Source();
    json["source_root"] = Shown(root_.AttrText("sourceRoot"));
    json["patches"] = Names(Listed("patches"));
    json["missing"] = Strings();
    json["to_install"] = Strings();
    for (const char* key : {"env", "phases", "inputs_by_role", "how_to_get"}) {
      json[key] = nlohmann::json::object();
    }
    for (const auto& [name, value] : exported_) json["env"][name] = Shown(value);
    for (const std::string& name : ScriptNames(root_)) {
      json["phases"][name] = Shown(root_.AttrText(name));
    }
    for (const auto& [role, paths] : root_.inputs) json["inputs_by_role"][role] = Names(paths);
    for (const Missing& input : inputs_.missing) {
      json["missing"].push_back(input.name);
      if (input.installable) json["to_install"].push_back(input.name);
      json["how_to_get"][input.name] = input.advice;
    }
  }

  std::string Describe() const {
    std::string text;
    const auto line = [&](std::string_view label, const std::string& value) {
      if (!value.empty()) text += fmt::format("{:<24}{}\n", fmt::format("{}:", label), value);
    };
    line("source", Source());
    line("patches", Join(Names(Listed("patches")), " "));
    line("outputs", Join(root_.outputs, " "));
    for (const auto& [role, paths] : root_.inputs) line(role, Join(Names(paths), " "));
    line("scripts", Join(ScriptNames(root_), " "));
    line("imports", root_.AttrText("pythonImportsCheck"));
    std::string variables;
    for (const auto& [name, value] : exported_) {
      const bool is_setting = root_.env.contains(name) || ToLower(name.substr(0, 1))[0] != name[0];
      if (is_setting) variables += fmt::format("  {}={}\n", name, ShellQuote(Shown(value)));
    }
    if (!variables.empty()) text += "environment:\n" + variables;
    for (const std::string& reason : recipe_.broken) line("broken", reason);
    Strings to_install;
    for (const Missing& input : inputs_.missing) {
      if (input.installable) to_install.push_back(input.name + input.demand.limit.Text());
    }
    line("to install", Join(to_install, " "));
    if (const std::string list = inputs_.ListMissing(false); !list.empty()) {
      text += "missing:\n" + list + "\n";
    }
    return text;
  }

 private:
  // With the paths that are known before a build, and telling ones for the rest.
  std::string Shown(const std::string& text) const {
    return WithOutputs(ReplaceMarkers(text,
                                      [&](const Marker& marker) -> std::string {
                                        const Node& node = recipe_.graph.At(marker.id);
                                        if (node.kind == Node::kLocalSource) return node.path;
                                        if (node.kind != Node::kInput)
                                          return "/pending/" + node.name;
                                        const auto found = inputs_.found.find(node.id);
                                        return found == inputs_.found.end()
                                                   ? "/missing/" + node.name
                                                   : found->second.prefix.string();
                                      }),
                       root_, folder_);
  }

  Strings Listed(const std::string& attribute) const {
    const auto found = root_.attrs.find(attribute);
    return found == root_.attrs.end() ? Strings() : found->second.words;
  }

  Strings Names(const Strings& paths) const {
    Strings names;
    for (const std::string& path : paths) {
      const Node* node = recipe_.graph.NodeAt(path);
      names.push_back(node != nullptr ? node->name : fs::path(path).filename().string());
    }
    return names;
  }

  std::string Source() const {
    const Node* node = recipe_.graph.NodeAt(root_.AttrText("src"));
    if (node == nullptr || node->kind != Node::kFetch) return Shown(root_.AttrText("src"));
    return Shown(Join(node->fetch.urls, " ") +
                 (node->fetch.rev.empty() ? "" : "@" + node->fetch.rev));
  }

  const Recipe& recipe_;
  const Node& root_;
  const Inputs& inputs_;
  fs::path folder_;
  Environment exported_;
};

}  // namespace

std::string DescribeRecipe(const Context& context, nlohmann::json& json) {
  const auto [catalog, machine, recipe, inputs] = PreparedRecipe::ForPlan(context);
  const ArchReview archs = ArchReview::Of(recipe.Root(), machine);
  archs.Warn(machine);

  const std::string_view backend = toolchain::BackendName(machine.tools.backend);
  json["system"] = machine.system;
  json["backend"] = backend;
  json["python"] = machine.tools.python.version.MajorMinor().Text();
  if (backend == "cuda") json["cuda"] = machine.cuda_version.MajorMinor().Text();
  json["dropped_archs"] = archs.overruled ? Strings() : archs.dropped;
  const PlanWriter writer(context, recipe, inputs);
  writer.Fill(json);
  return fmt::format("{} for {} on {}\n{}", Trim(recipe.pname + " " + recipe.version), backend,
                     machine.system, writer.Describe());
}

}  // namespace kiln::project::recipe
