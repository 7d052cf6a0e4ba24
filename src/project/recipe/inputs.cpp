#include "project/recipe/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

// The ids of all that some node lists as a Python package.
std::set<std::string> PythonDependencies(const std::vector<const Node*>& nodes) {
  std::set<std::string> ids;
  for (const Node* node : nodes) {
    if (node->builder != "python" && node->name != "python-env") continue;
    for (const auto& [role, paths] : node->inputs) {
      if (role == "buildInputs") continue;
      for (const Marker& marker : Marker::AllIn(Join(paths, " "))) ids.insert(marker.id);
    }
  }
  return ids;
}

// nixpkgs gives it to a Python build that names no other backend.
bool GetsSetuptools(const Node* node) {
  const std::string format = node->AttrText("format");
  const bool none = format == "wheel" || format == "other" ||
                    (node->attrs.contains("pyproject") && node->AttrText("pyproject").empty());
  return node->builder == "python" && !none && !node->inputs.contains("build-system");
}

class InputCollector {
 public:
  InputCollector(const Recipe& recipe, const Machine& machine, const Catalog& catalog)
      : recipe_(recipe),
        machine_(machine),
        catalog_(catalog),
        nodes_(recipe.Needed()),
        finder_(machine, catalog) {
    for (const Node* node : nodes_) text_ += node->AllText() + "\n";
  }

  Inputs Collect() {
    CollectLimits();
    const std::set<std::string> modules = PythonDependencies(nodes_);
    std::set<std::string> names;
    for (const Node* node : nodes_) {
      for (const fs::path& file : recipe_.graph.FilesOf(*node)) NeedFile(file);
      if (node->kind != Node::kInput) continue;
      if (node->scope != "toolchain") names.insert(node->name);
      const Demand demand{.scope = node->scope,
                          .name = node->name,
                          .as_static = Contains(text_, Marker{node->id, "static"}.Text()),
                          .as_module = modules.contains(node->id)};
      if (const auto found = Need(demand)) inputs_.found[node->id] = *found;
    }
    NeedImplied();
    inputs_.names.assign(names.begin(), names.end());
    for (const auto& [name, missing] : missing_) inputs_.missing.push_back(missing);
    for (const std::string& warning : finder_.Warnings()) inputs_.warnings.push_back(warning);
    return inputs_;
  }

 private:
  void CollectLimits() {
    inputs_.limits = recipe_.facts.limits;
    for (const Node* node : nodes_) {
      const Package* package = catalog_.Find(node->scope, node->name);
      if (package == nullptr) continue;
      for (const auto& [name, limit] : package->needs) {
        inputs_.limits[name] = inputs_.limits[name].And(limit);
      }
    }
  }

  void NeedFile(const fs::path& file) {
    if (toolchain::Present(file)) return;
    const std::string name = file.lexically_relative(recipe_.file.parent_path());
    const auto failure = recipe_.unfetched.find(name);
    const bool pinned = !recipe_.facts.nixpkgs.empty() && failure == recipe_.unfetched.end();
    std::string advice = "a file that belongs beside the recipe: copy the recipe's whole folder";
    if (pinned)
      advice += ", or let `build` fetch it from nixpkgs " + recipe_.facts.nixpkgs.substr(0, 12);
    if (failure != recipe_.unfetched.end()) advice += fmt::format(" ({})", failure->second);
    missing_[name] = {name, advice};
  }

  // Whether the recipe turns on the variable that has the package linked statically.
  bool SwitchesToStatic(const Package& package) const {
    const std::string& name = package.static_switch;
    if (name.empty() || machine_.tools.backend != toolchain::Backend::kCuda) return false;
    if (machine_.overrides.contains(name)) return machine_.overrides.at(name) == "1";
    return Lookup(recipe_.Root().Exported(), name) == "1" ||
           Contains(text_, "export " + name + "=1");
  }

  std::optional<FoundInput> Need(Demand demand) {
    const Package* package = catalog_.Find(demand.scope, demand.name);
    const auto limit = inputs_.limits.find(demand.name);
    if (limit != inputs_.limits.end()) demand.limit = limit->second;
    if (package != nullptr) demand.limit = demand.limit.And(package->version);
    demand.as_static = demand.as_static && package != nullptr && !package->static_library.empty();

    const std::optional<FoundInput> found = finder_.Find(demand);
    if (!found) {
      const Package* behind = PackageBehind(demand, catalog_);
      missing_[demand.name] = {demand.name, Advice(demand, behind), demand,
                               CanInstall(demand, behind)};
    } else if (package != nullptr && SwitchesToStatic(*package) &&
               !finder_.HasStaticLibrary(*found, *package)) {
      inputs_.switches[package->static_switch] = "0";
      inputs_.warnings.push_back(fmt::format(
          "the recipe sets {}, but {} has no {}, so the shared library is linked instead",
          package->static_switch, found->prefix.string(), package->static_library));
    }
    return found;
  }

  void Imply(const std::string& scope, const std::string& name) {
    if (const auto found = Need({.scope = scope, .name = name})) inputs_.implied[name] = *found;
  }

  void NeedImplied() {
    for (const auto& [scope, packages] : catalog_.scopes) {
      for (const auto& [name, package] : packages) {
        const auto is_there = [&](const std::string& sign) { return Contains(text_, sign); };
        if (std::ranges::any_of(package.implied_by, is_there)) Imply(scope, name);
      }
    }
    for (const std::string& name : recipe_.facts.adds) Imply("packages", name);
    if (std::ranges::any_of(nodes_, GetsSetuptools)) {
      Imply("packages", "setuptools");
      // Before 70.1 it cannot make a wheel alone.
      const auto have = machine_.distributions.find("setuptools");
      const toolchain::Version enough{{70, 1}};
      if ((have != machine_.distributions.end() &&
           toolchain::Version::Leading(have->second) < enough) ||
          !inputs_.limits["setuptools"].Admits(enough)) {
        Imply("packages", "wheel");
      }
    }
    if (machine_.tools.backend == toolchain::Backend::kCuda && !machine_.cuda) {
      Need({.scope = "cudaPackages", .name = "cuda_nvcc"});
    }
  }

  bool CanInstall(const Demand& demand, const Package* package) const {
    if (package == nullptr || demand.as_static || demand.scope == "rocmPackages") return false;
    if (demand.scope == "source" || demand.scope == "extra") {
      return package->InstalledFrom() == Package::Origin::kPythonPackage;
    }
    return package->InstalledFrom() != Package::Origin::kNowhere;
  }

  std::string Advice(const Demand& demand, const Package* package) const {
    const std::string& name = demand.name;
    if (demand.scope == "source") return fmt::format("a source tree: --input {}=PATH", name);
    if (package == nullptr) {
      return fmt::format(
          "not a name that torchkiln knows: --arg {0}=EXPR for data, --input {0}=PATH for a "
          "package, or an entry in torchkiln-packages.toml to have it installed",
          name);
    }
    if (demand.as_static) {
      return fmt::format("a prefix with lib/{}: --input {}=PATH", package->static_library, name);
    }
    if (demand.scope == "extra") return "the extra's packages, from the package index";
    const std::string ways = package->HowToGet(name, machine_.cuda_version[0], demand.limit);
    if (demand.scope != "cudaPackages") return ways;
    return fmt::format("for CUDA {}, {}", machine_.cuda_version.MajorMinor().Text(), ways);
  }

  const Recipe& recipe_;
  const Machine& machine_;
  const Catalog& catalog_;
  const std::vector<const Node*> nodes_;
  InputFinder finder_;
  std::string text_;  // Of all the nodes.
  Inputs inputs_;
  std::map<std::string, Missing> missing_;
};

}  // namespace

const Package* PackageBehind(const Demand& demand, const Catalog& catalog) {
  if (demand.scope != "source" && demand.scope != "extra") {
    return catalog.Find(demand.scope, demand.name);
  }
  return catalog.Find("packages", demand.name.substr(0, demand.name.find_first_of(".[")));
}

Inputs Inputs::Find(const Recipe& recipe, const Machine& machine, const Catalog& catalog) {
  return InputCollector(recipe, machine, catalog).Collect();
}

std::string Inputs::ListMissing(bool installable) const {
  Strings lines;
  for (const Missing& input : missing) {
    if (input.installable != installable) continue;
    lines.push_back(fmt::format("  {}: {}", input.name, input.advice));
  }
  return Join(lines, "\n");
}

}  // namespace kiln::project::recipe
