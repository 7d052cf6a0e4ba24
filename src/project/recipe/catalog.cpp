#include "project/recipe/catalog.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.h"
#include "base/toml.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

Strings OneOrMany(const TomlValue& table, std::string_view key) {
  const TomlValue* value = table.Find(key);
  if (value == nullptr) return {};
  return value->kind() == TomlValue::Kind::kArray ? value->StringList() : Strings{value->String()};
}

VersionLimit ReadLimit(const TomlValue* value) {
  if (value == nullptr) return {};
  if (const std::optional<VersionLimit> limit = VersionLimit::Parse(value->String())) return *limit;
  value->Refuse("is not a limit on versions", R"(write it like ">=3.18,<4")");
}

VersionLimits ReadLimits(const TomlValue* table) {
  VersionLimits limits;
  if (table == nullptr) return limits;
  for (const TomlValue& entry : table->Table()) limits[entry.key()] = ReadLimit(&entry);
  return limits;
}

bool FlagOr(const TomlValue& table, std::string_view key, bool fallback) {
  const TomlValue* value = table.Find(key);
  return value != nullptr ? value->Boolean() : fallback;
}

// Only such names are handed to uv and micromamba, which take options and URLs in the same place.
bool ArePackageNames(const std::string& names) {
  return !names.empty() && !Contains(" " + names, " -") &&
         ToLower(names).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-{} ") ==
             std::string::npos;
}

Package ReadPackage(const TomlValue& table) {
  table.AllowOnly(SplitAny(
      "alias program header library file folders module static static-switch links-cuda implied-by "
      "version version-header version-macros needs pypi conda debian advice installable "
      "install-version hook cmake extras available"));
  Package package{.alias = table.StringOr("alias"),
                  .program = table.StringOr("program"),
                  .headers = OneOrMany(table, "header"),
                  .libraries = OneOrMany(table, "library"),
                  .files = OneOrMany(table, "file"),
                  .folders = OneOrMany(table, "folders"),
                  .module = FlagOr(table, "module", false),
                  .static_library = table.StringOr("static"),
                  .static_switch = table.StringOr("static-switch"),
                  .links_cuda = table.StringOr("links-cuda"),
                  .implied_by = OneOrMany(table, "implied-by"),
                  .version = ReadLimit(table.Find("version")),
                  .version_header = table.StringOr("version-header"),
                  .version_macros = OneOrMany(table, "version-macros"),
                  .needs = ReadLimits(table.Find("needs")),
                  .pypi = table.StringOr("pypi"),
                  .conda = table.StringOr("conda"),
                  .debian = table.StringOr("debian"),
                  .advice = table.StringOr("advice"),
                  .installable = FlagOr(table, "installable", true),
                  .install_version = ReadLimit(table.Find("install-version")),
                  .hook = table.StringOr("hook"),
                  .cmake = OneOrMany(table, "cmake"),
                  .available = FlagOr(table, "available", true)};
  const Strings hooks = SplitAny(
      "none cmake ninja pytest abi-check bin-to-path cargo cuda driver-runpath mpi nvcc-threads "
      "pkg-config");
  if (!package.hook.empty() && std::ranges::count(hooks, package.hook) == 0) {
    table.Require("hook").Refuse("is an unknown hook", "the hooks are " + Join(hooks, ", "));
  }
  if (const TomlValue* extras = table.Find("extras")) {
    for (const TomlValue& extra : extras->Table()) package.extras[extra.key()] = extra.StringList();
  }
  return package;
}

Catalog::RecipeEntry ReadRecipeEntry(const TomlValue& table) {
  table.AllowOnly({"name", "versions", "inputs", "adds", "nixpkgs", "folder"});
  const std::string commit = table.StringOr("nixpkgs");
  if (!commit.empty() &&
      (commit.size() != 40 || commit.find_first_not_of("0123456789abcdef") != std::string::npos)) {
    table.Require("nixpkgs").Refuse("is not a commit", "give all its 40 digits; a branch moves on");
  }
  const std::string& name = table.Require("name").String();
  return {name,
          ReadLimit(table.Find("versions")),
          {.limits = ReadLimits(table.Find("inputs")),
           .adds = table.StringListOr("adds"),
           .nixpkgs = commit,
           .folder = table.StringOr("folder", "pkgs/development/python-modules/" + name)}};
}

void CheckAlias(const Catalog& catalog, const std::string& scope, const TomlValue& entry) {
  const TomlValue* alias = entry.Find("alias");
  if (alias == nullptr) return;
  const Strings path = Split(alias->String(), '.');
  if (catalog.Find(path.size() > 1 ? path[0] : scope, path.back()) == nullptr) {
    alias->Refuse("names no package", "give the name of another entry");
  }
}

void AddCatalogFile(const TomlValue& file, Catalog& catalog) {
  file.AllowOnly({"version", "pypi", "packages", "cudaPackages", "rocmPackages", "recipe"});
  if (const TomlValue* version = file.Find("version"); version && version->Integer() != 1) {
    version->Refuse("must be 1", "a newer torchkiln may read this file");
  }
  for (const std::string& name : file.StringListOr("pypi")) {
    catalog.scopes["packages"][name] = {.pypi = name};
  }
  std::vector<std::pair<std::string, const TomlValue*>> added;
  for (const char* scope : {"packages", "cudaPackages", "rocmPackages"}) {
    const TomlValue* table = file.Find(scope);
    if (table == nullptr) continue;
    for (const TomlValue& entry : table->Table()) {
      catalog.scopes[scope][entry.key()] = ReadPackage(entry);
      added.emplace_back(scope, &entry);
    }
  }
  for (const auto& [scope, entry] : added) CheckAlias(catalog, scope, *entry);
  if (const TomlValue* recipes = file.Find("recipe")) {
    for (const TomlValue& entry : recipes->Array())
      catalog.recipes.push_back(ReadRecipeEntry(entry));
  }
}

}  // namespace

std::string Package::PypiName(int cuda_major) const {
  const std::string suffix = cuda_major < 13 ? fmt::format("-cu{}", cuda_major) : "";
  return ReplaceAll(ReplaceAll(pypi, "{-cu}", suffix), "{major}", std::to_string(cuda_major));
}

// Only conda-forge says which version of each part goes with which release of the CUDA toolkit.
Package::Origin Package::InstalledFrom() const {
  if (!installable) return Origin::kNowhere;
  if (ArePackageNames(pypi) && !InToolkit()) {
    return HasFiles() && !module ? Origin::kWheel : Origin::kPythonPackage;
  }
  return ArePackageNames(conda) ? Origin::kConda : Origin::kNowhere;
}

std::string Package::HowToGet(const std::string& name, int cuda_major,
                              const VersionLimit& limit) const {
  const std::string versions = limit.And(install_version).Text();
  Strings ways;
  if (!advice.empty()) ways.push_back(advice);
  if (!InToolkit() && (installable || advice.empty())) {
    ways.push_back("pip install " + ShellQuote(PypiName(cuda_major) + versions));
  }
  if (!conda.empty()) {
    ways.push_back("conda install -c conda-forge " + ShellJoin(SplitAny(conda + versions)));
  }
  if (!debian.empty()) ways.push_back("apt install " + debian);
  ways.push_back(fmt::format("--input {}=PATH", name));
  return Join(ways, ", or ");
}

VersionLimit RecipeFacts::LimitOf(const std::string& input) const {
  const auto found = limits.find(input);
  return found == limits.end() ? VersionLimit() : found->second;
}

Catalog Catalog::Load(const fs::path& recipe_folder, const Environment& env) {
  Catalog catalog;
  AddCatalogFile(TomlValue::Parse(Embedded("project/recipe/data/packages.toml"), "packages.toml"),
                 catalog);
  fs::path config = Lookup(env, "XDG_CONFIG_HOME");
  if (config.empty()) config = Lookup(env, "HOME") + "/.config";
  for (const fs::path& file :
       {config / "torchkiln/packages.toml", recipe_folder / "torchkiln-packages.toml"}) {
    if (toolchain::Present(file)) AddCatalogFile(TomlValue::Read(file), catalog);
  }
  return catalog;
}

const Package* Catalog::Find(const std::string& scope, const std::string& name) const {
  const auto packages = scopes.find(scope);
  if (packages == scopes.end()) return nullptr;
  const auto found = packages->second.find(name);
  return found == packages->second.end() ? nullptr : &found->second;
}

RecipeFacts Catalog::FactsOf(const std::string& pname, const std::string& version) const {
  RecipeFacts facts;
  for (const RecipeEntry& entry : recipes) {
    if (entry.name != pname || !entry.versions.Admits(toolchain::Version::Leading(version)))
      continue;
    for (const auto& [input, limit] : entry.facts.limits) facts.limits[input] = limit;
    facts.adds.insert(facts.adds.end(), entry.facts.adds.begin(), entry.facts.adds.end());
    if (entry.facts.nixpkgs.empty()) continue;
    facts.nixpkgs = entry.facts.nixpkgs;
    facts.folder = entry.facts.folder;
  }
  return facts;
}

}  // namespace kiln::project::recipe
