#include "project/recipe/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/log.h"
#include "package/metadata.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

using toolchain::Present;

class InputFinder {
 public:
  InputFinder(const Machine& machine, const Catalog& catalog)
      : machine_(machine), catalog_(catalog), python_(machine.tools.python) {}

  std::optional<FoundInput> Find(const std::string& scope, const std::string& name) {
    for (const std::string& key : NamesOf(scope, name)) {
      const auto supplied = machine_.supplied.find(key);
      if (supplied == machine_.supplied.end()) continue;
      used_.insert(key);
      return FoundInput{FoundInput::kSupplied, supplied->second[0], supplied->second};
    }
    if (scope == "toolchain") return FoundInput{FoundInput::kBuiltIn, "/usr"};
    const Package* package = catalog_.Find(scope, name);
    if (package == nullptr) return std::nullopt;
    if (package->HasFiles()) return Search(scope, *package);
    if (!package->pypi.empty()) return Distribution(package->pypi);
    if (!package->hook.empty()) return FoundInput{FoundInput::kBuiltIn, "/usr"};
    return std::nullopt;
  }

  std::optional<FoundInput> Distribution(const std::string& name) const {
    if (!machine_.distributions.contains(package::NormalizeName(name))) return std::nullopt;
    return FoundInput{FoundInput::kPython, python_.prefix};
  }

  std::string Advice(const std::string& scope, const std::string& name) const {
    if (const Package* package = catalog_.Find(scope, name)) {
      return package->HowToGet(name, machine_.cuda_version[0]);
    }
    if (scope == "source") return fmt::format("a source tree: --input {}=PATH", name);
    return fmt::format(
        "not a name that torchkiln knows: --arg {0}=EXPR for data, --input {0}=PATH for a package",
        name);
  }

  void WarnOfUnusedInputs() const {
    for (const auto& [name, outputs] : machine_.supplied) {
      if (!used_.contains(name)) log::Warn(fmt::format("the recipe does not use --input {}", name));
    }
  }

 private:
  // By which --input may give it: its own, with its set's in front, and those of its aliases.
  Strings NamesOf(const std::string& scope, const std::string& name) const {
    Strings names = {name, scope + "." + name};
    for (const auto& [other_scope, packages] : catalog_.scopes) {
      for (const auto& [other, package] : packages) {
        if (package.alias == (other_scope == scope ? names[0] : names[1])) names.push_back(other);
      }
    }
    return names;
  }

  bool Holds(const fs::path& prefix, const Package& package) const {
    const std::string multiarch = python_.machine + "-linux-gnu";
    const auto has = [&](const Strings& files, const Strings& folders) {
      return files.empty() || std::ranges::any_of(files, [&](const std::string& file) {
               return std::ranges::any_of(
                   folders, [&](const auto& folder) { return Present(prefix / folder / file); });
             });
    };
    return (package.program.empty() || Present(prefix / "bin" / package.program)) &&
           has(package.headers, {"include", "include/" + multiarch}) &&
           has(package.libraries, {"lib", "lib64", "lib/" + multiarch});
  }

  std::vector<FoundInput> PlacesFor(const std::string& scope, const Package& package) const {
    std::vector<FoundInput> places;
    if (scope == "cudaPackages" && machine_.cuda) {
      places.push_back({FoundInput::kCuda, machine_.cuda->root});
      places.push_back({FoundInput::kPrefix, machine_.cuda->installed / "extras/CUPTI"});
    }
    if (scope == "rocmPackages" && machine_.rocm) {
      places.push_back({FoundInput::kRocm, machine_.rocm->root});
    }
    // Only the wheel for this CUDA counts: one for another has the same folder.
    const bool wheel =
        scope == "cudaPackages" && Distribution(package.PypiName(machine_.cuda_version[0]));
    for (const fs::path& site : python_.sys_path) {
      for (const std::string& folder : package.folders) {
        places.push_back({FoundInput::kWheel, Absolute(folder, site)});
      }
      if (!wheel) continue;
      for (const fs::path& folder : ListFolder(site / "nvidia")) {
        places.push_back({FoundInput::kWheel, folder});
      }
    }
    const std::string prefixes =
        Lookup(machine_.env, "CMAKE_PREFIX_PATH") + ":" + Lookup(machine_.env, "CONDA_PREFIX");
    for (const std::string& prefix : SplitAny(prefixes, ":")) {
      places.push_back({FoundInput::kPrefix, Absolute(prefix)});
    }
    places.push_back({FoundInput::kPrefix, python_.prefix});
    places.insert(places.end(),
                  {{FoundInput::kSystem, "/usr/local"}, {FoundInput::kSystem, "/usr"}});
    return places;
  }

  std::optional<FoundInput> Search(const std::string& scope, const Package& package) const {
    if (scope == "packages" && package.headers.empty() && package.libraries.empty()) {
      // As the phases will find it.
      const std::string path =
          python_.executable.parent_path().string() + ":" + Lookup(machine_.env, "PATH");
      if (const auto program = FindProgram(package.program, {{"PATH", path}})) {
        return FoundInput{FoundInput::kSystem, program->parent_path().parent_path()};
      }
    }
    for (FoundInput& place : PlacesFor(scope, package)) {
      if (!Holds(place.prefix, package)) continue;
      if (place.prefix == "/usr" || place.prefix == "/usr/local") {
        if (place.origin == FoundInput::kPrefix) place.origin = FoundInput::kSystem;
      }
      return place;
    }
    return std::nullopt;
  }

  const Machine& machine_;
  const Catalog& catalog_;
  const toolchain::Python& python_;
  std::set<std::string> used_;
};

// The ids of all that some node lists as a Python package.
std::set<std::string> PythonDependencies(const std::vector<const Node*>& nodes) {
  std::set<std::string> ids;
  for (const Node* node : nodes) {
    if (node->builder != "python") continue;
    for (const auto& [role, paths] : node->inputs) {
      if (role == "buildInputs") continue;
      for (const Marker& marker : Marker::AllIn(Join(paths, " "))) ids.insert(marker.id);
    }
  }
  return ids;
}

}  // namespace

Inputs Inputs::Find(const Recipe& recipe, const Machine& machine, const Catalog& catalog) {
  const std::vector<const Node*> nodes = recipe.Needed();
  const std::set<std::string> python_packages = PythonDependencies(nodes);
  InputFinder finder(machine, catalog);
  Inputs inputs;
  std::set<std::string> names;
  std::map<std::string, std::string> missing;
  for (const Node* node : nodes) {
    for (const fs::path& file : recipe.graph.FilesOf(*node)) {
      if (Present(file)) continue;
      missing[file.lexically_relative(recipe.file.parent_path())] =
          "a file that belongs beside the recipe: copy the recipe's whole folder";
    }
    // nixpkgs gives every build patchelf, so recipes do not list it.
    if (Contains(node->AllText(), "patchelf ") && !finder.Find("packages", "patchelf")) {
      missing["patchelf"] = finder.Advice("packages", "patchelf");
    }
    if (node->kind != Node::kInput) continue;
    if (node->scope != "toolchain") names.insert(node->name);
    std::optional<FoundInput> found = finder.Find(node->scope, node->name);
    // What the user has installed under that very name is safe to use, though not to suggest.
    if (!found && node->scope == "unmapped" && python_packages.contains(node->id)) {
      found = finder.Distribution(node->name);
    }
    if (found) {
      inputs.found[node->id] = *found;
    } else {
      missing[node->name] = finder.Advice(node->scope, node->name);
    }
  }
  finder.WarnOfUnusedInputs();
  inputs.names.assign(names.begin(), names.end());
  for (const auto& [name, advice] : missing) inputs.missing.push_back({name, advice});
  return inputs;
}

std::string Inputs::ListMissing() const {
  Strings lines;
  for (const Missing& input : missing) {
    lines.push_back(fmt::format("  {}: {}", input.name, input.advice));
  }
  return Join(lines, "\n");
}

std::vector<fs::path> LibraryFoldersOf(const fs::path& prefix) {
  std::vector<fs::path> folders;
  for (const char* name : {"lib64", "lib"}) {
    std::error_code error;
    if (!fs::is_directory(prefix / name, error)) continue;
    if (folders.empty() || !fs::equivalent(folders[0], prefix / name, error)) {
      folders.push_back(prefix / name);
    }
  }
  return folders;
}

}  // namespace kiln::project::recipe
