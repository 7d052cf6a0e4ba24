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

Package ReadPackage(const TomlValue& table) {
  table.AllowOnly({"alias", "program", "header", "library", "folders", "pypi", "conda", "debian",
                   "advice", "hook", "cmake", "extras", "available"});
  Package package{.alias = table.StringOr("alias"),
                  .program = table.StringOr("program"),
                  .headers = OneOrMany(table, "header"),
                  .libraries = OneOrMany(table, "library"),
                  .folders = OneOrMany(table, "folders"),
                  .pypi = table.StringOr("pypi"),
                  .conda = table.StringOr("conda"),
                  .debian = table.StringOr("debian"),
                  .advice = table.StringOr("advice"),
                  .hook = table.StringOr("hook"),
                  .cmake = OneOrMany(table, "cmake")};
  const Strings hooks = {"none",      "cmake",       "ninja",       "pytest",
                         "abi-check", "bin-to-path", "nvcc-threads"};
  if (!package.hook.empty() && std::ranges::count(hooks, package.hook) == 0) {
    table.Require("hook").Refuse("is an unknown hook", "the hooks are " + Join(hooks, ", "));
  }
  if (const TomlValue* available = table.Find("available")) {
    package.available = available->Boolean();
  }
  if (const TomlValue* extras = table.Find("extras")) {
    for (const TomlValue& extra : extras->Table()) package.extras[extra.key()] = extra.StringList();
  }
  return package;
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
  file.AllowOnly({"version", "pypi", "packages", "cudaPackages", "rocmPackages"});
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
}

}  // namespace

std::string Package::PypiName(int cuda_major) const {
  const std::string suffix = cuda_major < 13 ? fmt::format("-cu{}", cuda_major) : "";
  return ReplaceAll(ReplaceAll(pypi, "{-cu}", suffix), "{major}", std::to_string(cuda_major));
}

std::string Package::HowToGet(const std::string& name, int cuda_major) const {
  Strings ways;
  if (!advice.empty()) ways.push_back(advice);
  if (!pypi.empty()) ways.push_back("pip install " + PypiName(cuda_major));
  if (!conda.empty()) ways.push_back("conda install -c conda-forge " + conda);
  if (!debian.empty()) ways.push_back("apt install " + debian);
  ways.push_back(fmt::format("--input {}=PATH", name));
  return Join(ways, ", or ");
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

}  // namespace kiln::project::recipe
