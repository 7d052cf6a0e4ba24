#include "project/recipe/evaluate.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/embedded.h"
#include "base/error.h"
#include "nix/evaluator.h"
#include "nix/json.h"
#include "nix/stack.h"
#include "package/metadata.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

using nix::Evaluator;
using nix::Value;

constexpr std::string_view kPreludeData = "project/recipe/data/prelude/";

std::string VersionOf(const std::string& scope, const Package& package, const Machine& machine) {
  const auto installed =
      machine.distributions.find(package::NormalizeName(package.PypiName(machine.cuda_version[0])));
  const bool in_toolkit = Contains(package.pypi, "{-cu}") || package.pypi.empty();
  if (scope == "cudaPackages" && in_toolkit) return machine.cuda_version.Text();
  if (installed != machine.distributions.end()) return Split(installed->second, '+')[0];
  return scope == "rocmPackages" ? machine.rocm_version.Text() : "0";
}

nlohmann::json DescribeCatalog(const Catalog& catalog, const Machine& machine) {
  nlohmann::json json;
  const auto add = [&](const std::string& scope, const std::string& name, const Package& package) {
    json[scope][name] = {{"alias", package.alias},
                         {"program", package.program},
                         {"available", package.available},
                         {"extras", package.extras},
                         {"version", VersionOf(scope, package, machine)}};
  };
  for (const auto& [scope, packages] : catalog.scopes) {
    for (const auto& [name, package] : packages) add(scope, name, package);
  }
  // "cudaPackages.NAME" adds a name to that set.
  for (const auto& [name, outputs] : machine.supplied) {
    const Strings parts = Split(name, '.');
    const std::string scope = parts.size() == 1 ? "packages" : parts[0];
    if (json.contains(scope) && !json[scope].contains(parts.back())) add(scope, parts.back(), {});
  }
  return json;
}

Value* ImportPrelude(Evaluator& e) {
  for (const auto& [path, text] : EmbeddedFiles()) {
    if (!path.starts_with(kPreludeData)) continue;
    e.AddInternalFile(fs::path("/<prelude>") / path.substr(kPreludeData.size()), text);
  }
  return e.Import("/<prelude>/default.nix");
}

Value ParseArguments(Evaluator& e, const Strings& assignments) {
  std::vector<nix::Attr> args;
  for (const std::string& assignment : assignments) {
    const auto [name, text] = SplitAssignment(assignment, "--arg");
    // In front, so that the last one wins.
    args.insert(args.begin(), {e.MakeString(name).text,
                               e.ParseArgument("--arg " + name, text, fs::current_path())});
  }
  return e.MakeAttrs(std::move(args));
}

// A misspelt switch would otherwise pass unseen wherever a recipe ends its arguments with "...".
void CheckArgumentsAreTaken(nix::Attrs args, nix::Attrs formals, const fs::path& file) {
  Strings names;
  for (const nix::Attr& formal : formals) names.emplace_back(formal.name);
  for (const nix::Attr& arg : args) {
    if (nix::Find(formals, arg.name) != nullptr) continue;
    const std::string close = ClosestMatch(arg.name, names);
    throw InputError(
        fmt::format("--arg: {} takes no argument '{}'", file.string(), arg.name),
        close.empty() ? "it takes " + Join(names, ", ") : fmt::format("did you mean '{}'?", close));
  }
}

void RunPrelude(const nlohmann::json& request, const RecipeOptions& options, Recipe& recipe) {
  Evaluator e;
  e.AllowReading(recipe.file.parent_path());
  const auto record = [&](Evaluator&, nix::List args) {
    const std::string id(e.AsString(args[0]));
    if (!recipe.graph.nodes.contains(id)) {
      recipe.graph.nodes[id] = Node::FromJson(id, nix::ToJson(e, args[1]));
    }
    return *args[0];
  };
  const auto use_path = [](Evaluator& evaluator, nix::List args) {
    return evaluator.MakeString(
        evaluator.Coerce(evaluator.Force(args[0]), nix::Coercion::kInterpolation));
  };
  const Value args = ParseArguments(e, options.args);
  Value* input = e.New(e.MakeAttrs({{"request", e.New(nix::FromJson(e, request))},
                                    {"args", e.New(args)},
                                    {"record", e.New(e.MakeBuiltin({"record", 2, record}))},
                                    {"usePath", e.New(e.MakeBuiltin({"usePath", 1, use_path}))}}));
  const nix::Attrs result = e.AsAttrs(e.CallLater(ImportPrelude(e), input));
  e.AddInternalValue("/<nixpkgs>", e.Require(result, "nixpkgs"));
  CheckArgumentsAreTaken(args.attrs, e.AsAttrs(e.Require(result, "formals")), recipe.file);

  const nlohmann::json plan = nix::ToJson(e, e.Require(result, "plan"));
  plan.at("pname").get_to(recipe.pname);
  plan.at("version").get_to(recipe.version);
  plan.at("broken").get_to(recipe.broken);
  plan.at("cudaAndRocm").get_to(recipe.cuda_and_rocm);
  plan.at("root").get_to(recipe.root);
  plan.at("checks").get_to(recipe.checks);
  recipe.graph.files = e.interpolated_paths();
}

}  // namespace

std::vector<const Node*> Recipe::Needed() const {
  Strings ids = checks;
  ids.insert(ids.begin(), root);
  return graph.Closure(ids);
}

fs::path FindRecipeFile(const std::string& source) {
  fs::path file = source;
  if (fs::is_directory(file)) {
    file /= toolchain::Present(file / "default.nix") ? "default.nix" : "package.nix";
  }
  return fs::canonical(file);
}

nlohmann::json MakeRequest(const fs::path& file, const Machine& machine, const Catalog& catalog,
                           const RecipeOptions& options) {
  const toolchain::Toolchain& tools = machine.tools;
  const bool named_by_folder = file.stem() == "default" || file.stem() == "package";
  return {
      {"recipe", file.string()},
      {"ownName", (named_by_folder ? file.parent_path().filename() : file.stem()).string()},
      {"checks", options.checks},
      {"system", machine.system},
      {"backend", toolchain::BackendName(tools.backend)},
      {"python", tools.python.version.Text()},
      {"cxx11Abi", !tools.python.torch || tools.python.torch->cxx11_abi},
      {"compiler",
       {{"clang", tools.host.clang},
        {"version", tools.host.version.empty() ? "13.0.0" : tools.host.version.Text()}}},
      {"cuda",
       {{"version", machine.cuda_version.Text()}, {"capabilities", machine.cuda_capabilities}}},
      {"rocm", {{"version", machine.rocm_version.Text()}, {"targets", machine.rocm_targets}}},
      {"catalog", DescribeCatalog(catalog, machine)},
  };
}

Recipe Evaluate(const fs::path& file, const Machine& machine, const Catalog& catalog,
                const RecipeOptions& options) {
  Recipe recipe{.file = file};
  const nlohmann::json request = MakeRequest(file, machine, catalog, options);
  try {
    nix::RunOnLargeStack([&] { RunPrelude(request, options, recipe); });
  } catch (const nlohmann::json::exception& error) {
    throw InputError(
        fmt::format("{}: an attribute has the wrong type: {}", file.string(), error.what()),
        "names, URLs and hashes must be strings, and switches true or false");
  }
  if (options.source.empty()) return recipe;
  if (!toolchain::Present(options.source)) {
    throw InputError(fmt::format("--source: '{}' does not exist", options.source),
                     "give the folder or the archive that holds the package's source");
  }
  recipe.graph.ReplaceSource(recipe.root, fs::canonical(options.source));
  return recipe;
}

}  // namespace kiln::project::recipe
