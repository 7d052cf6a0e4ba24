#include "project/recipe/evaluate.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/embedded.h"
#include "base/error.h"
#include "nix/builtins.h"
#include "nix/evaluator.h"
#include "nix/json.h"
#include "nix/stack.h"
#include "package/metadata.h"
#include "project/recipe/finder.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

using nix::Evaluator;
using nix::Value;

constexpr std::string_view kPreludeData = "project/recipe/data/prelude/";

std::string VersionOf(const std::string& scope, const Package& package, const Machine& machine) {
  const auto installed =
      machine.distributions.find(package::NormalizeName(package.PypiName(machine.cuda_version[0])));
  if (scope == "cudaPackages" && package.InToolkit()) return machine.cuda_version.Text();
  if (installed != machine.distributions.end()) return Split(installed->second, '+')[0];
  return scope == "rocmPackages" ? machine.rocm_version.Text() : "0";
}

nlohmann::json DescribeCatalog(const Catalog& catalog, const Machine& machine) {
  nlohmann::json json;
  InputFinder finder(machine, catalog);
  const auto add = [&](const std::string& scope, const std::string& name, const Package& package) {
    json[scope][name] = {{"alias", package.alias},
                         {"program", package.program},
                         {"available", package.available},
                         {"extras", package.extras},
                         {"otherCuda", package.links_cuda.empty() ? "" : finder.OtherCudaOf(name)},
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

// A Nix set has no member for "any other name", so the names that a recipe may look up in one are
// taken from its text.
nlohmann::json MentionedNames(const fs::path& file) {
  constexpr std::string_view kExtras = "optional-dependencies.";
  std::set<std::string> words, extras;
  const std::string text = ReadTextFile(file, nix::Limits().source_bytes);
  for (const std::string& path : SplitAny(text, " \t\r\n()[]{};,:=+?!\"'$/")) {
    for (const std::string& word : SplitAny(path, ".")) words.insert(word);
    const size_t at = path.find(kExtras);
    if (at != std::string::npos) extras.insert(Split(path.substr(at + kExtras.size()), '.')[0]);
  }
  return {{"words", words}, {"extras", extras}};
}

// Recipes share files with their neighbours: "../tests", "../other/fix.patch".
void AllowReadingNearby(Evaluator& e, const fs::path& folder, const Environment& env) {
  e.AllowReading(folder);
  for (fs::path above = folder; above != above.root_path(); above = above.parent_path()) {
    if (above.filename() == "pkgs") return e.AllowReading(above);  // As in nixpkgs.
  }
  if (!IsWithin(toolchain::Resolved(Lookup(env, "HOME")), folder.parent_path())) {
    e.AllowReadingRecipes(folder.parent_path());
  }
}

// The project that the kernel builder's derivation is to build.
fs::path KernelFolder(Evaluator& e, nix::Attrs args, const RecipeOptions& options,
                      const fs::path& file) {
  if (!options.source.empty()) return toolchain::Resolved(options.source);
  if (const nix::Attr* src = nix::Find(args, "src")) {
    return e.Force(src->value).type == nix::Type::kPath ? e.NamedPath(src->value) : file;
  }
  const bool beside = toolchain::Present(file.parent_path() / "build.toml");
  return beside ? file.parent_path() : fs::current_path();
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

void RunPrelude(const Machine& machine, const Catalog& catalog, const RecipeOptions& options,
                const Surroundings& surroundings, Recipe& recipe) {
  const nlohmann::json request = MakeRequest(recipe.file, machine, catalog, options);
  const fs::path folder = recipe.file.parent_path();
  Evaluator e(nix::MakeGlobals);
  AllowReadingNearby(e, folder, machine.env);
  const auto record = [&](Evaluator&, nix::List args) {
    const std::string id(e.AsString(args[0]));
    if (!recipe.graph.nodes.contains(id)) {
      recipe.graph.Add(Node::FromJson(id, nix::ToJson(e, args[1])));
    }
    return *args[0];
  };
  const auto use_path = [](Evaluator& evaluator, nix::List args) {
    return evaluator.MakeString(
        evaluator.Coerce(evaluator.Force(args[0]), nix::Coercion::kInterpolation));
  };
  const Value args = ParseArguments(e, options.args);
  const auto kernel_arguments = [&](Evaluator&, nix::List) {
    if (!surroundings.kernel_arguments) return e.MakeAttrs({});
    const fs::path project = KernelFolder(e, args.attrs, options, recipe.file);
    const nlohmann::json arguments = surroundings.kernel_arguments(project);
    if (!arguments.empty()) e.AllowReading(project);
    return nix::FromJson(e, arguments);
  };
  Value* input = e.New(e.MakeAttrs(
      {{"request", e.New(nix::FromJson(e, request))},
       {"args", e.New(args)},
       {"record", e.New(e.MakeBuiltin({"record", 2, record}))},
       {"kernelArguments", e.New(e.MakeBuiltin({"kernelArguments", 1, kernel_arguments}))},
       {"usePath", e.New(e.MakeBuiltin({"usePath", 1, use_path}))}}));
  const nix::Attrs result = e.AsAttrs(e.CallLater(ImportPrelude(e), input));
  e.AddInternalValue("/<nixpkgs>", e.Require(result, "nixpkgs"));
  CheckArgumentsAreTaken(args.attrs, e.AsAttrs(e.Require(result, "formals")), recipe.file);

  const nlohmann::json identity = nix::ToJson(e, e.Require(result, "identity"));
  recipe.pname = recipe.graph.Readable(identity.at("pname").get<std::string>());
  recipe.version = recipe.graph.Readable(identity.at("version").get<std::string>());
  recipe.facts = catalog.FactsOf(recipe.pname, recipe.version);
  if (surroundings.sibling) {
    e.OnMissingFile([&](const fs::path& path) {
      return surroundings.sibling(recipe.facts, path.lexically_relative(folder)).value_or(path);
    });
  }

  const nlohmann::json plan = nix::ToJson(e, e.Require(result, "plan"));
  for (const std::string& reason : plan.at("broken").get<Strings>()) {
    recipe.broken.push_back(recipe.graph.Readable(reason));
  }
  plan.at("disabled").get_to(recipe.disabled);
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

bool Recipe::Uses(const std::string& input) const {
  return std::ranges::any_of(Needed(), [&](const Node* node) {
    return node->kind == Node::kInput && node->name == input;
  });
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
      {"mentioned", MentionedNames(file)},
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
                const RecipeOptions& options, const Surroundings& surroundings) {
  Recipe recipe{.file = file};
  try {
    nix::RunOnLargeStack([&] { RunPrelude(machine, catalog, options, surroundings, recipe); });
  } catch (const nix::Thrown& error) {
    throw nix::Thrown(recipe.graph.Readable(error.what()), error.hint());
  } catch (const InputError& error) {
    throw InputError(recipe.graph.Readable(error.what()), error.hint());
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
