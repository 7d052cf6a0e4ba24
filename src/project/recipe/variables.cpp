#include "project/recipe/variables.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "project/recipe/archs.h"
#include "project/recipe/tools/tools.h"
#include "shim/nix_flags.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

using toolchain::Present;

void AddOnce(Strings& list, const std::string& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

struct UsedInput {
  std::string path;  // With its marker.
  const Node* node;  // Null for a plain path.
  bool direct;
};

bool IsPropagating(const std::string& role) {
  return role == "dependencies" || Contains(role, "ropagated");
}

void CollectInputs(const Graph& graph, const std::string& path, bool direct,
                   std::vector<UsedInput>& used) {
  if (std::ranges::count(used, path, &UsedInput::path) > 0) return;
  const Node* node = graph.NodeAt(path);
  used.push_back({path, node, direct});
  if (node == nullptr) return;
  for (const auto& [role, paths] : node->inputs) {
    if (!IsPropagating(role)) continue;
    for (const std::string& next : paths) CollectInputs(graph, next, false, used);
  }
  // Whoever takes a package's headers needs its libraries too, wherever they were split to.
  if (node->outputs.size() == 1) return;
  for (const std::string& output : node->outputs) {
    if (output != "cxxdev") CollectInputs(graph, Marker{node->id, output}.Text(), false, used);
  }
}

// `at_run_time`: whether what links to its libraries has to be told where they are.
void AddPrefix(const fs::path& prefix, bool at_run_time, const LinkFolders& links,
               InputSettings& settings) {
  if (std::ranges::count(settings.prefixes, prefix.string()) > 0) return;
  settings.prefixes.push_back(prefix);
  for (const fs::path& folder : {prefix / "include", prefix / "include/cccl"}) {
    if (Present(folder)) settings.compile_flags.push_back("-isystem " + folder.string());
  }
  for (const fs::path& folder : LibraryFoldersOf(prefix)) {
    settings.library_folders.push_back(folder);
    if (const Links names = UnversionedLibraries(folder); !names.empty()) {
      settings.library_folders.push_back(links.Make(names));
    }
    const auto is_shared = [](const fs::path& file) {
      return Contains(file.filename().native(), ".so");
    };
    if (at_run_time && std::ranges::any_of(ListFolder(folder), is_shared)) {
      settings.link_flags.push_back("-rpath " + folder.string());
    }
  }
}

// Without the toolkit's nvcc, which would hide its shim, and without an interpreter that was
// installed along with an input, which would hide the one that is built for.
fs::path ProgramsOf(const fs::path& prefix, FoundInput::Origin origin, const RecipeBuild& build) {
  const auto& cuda = build.machine.tools.cuda;
  const bool has_nvcc =
      cuda && toolchain::Resolved(prefix / "bin/nvcc") == toolchain::Resolved(cuda->Nvcc());
  const bool has_python = origin == FoundInput::kProvided && Present(prefix / "bin/python3");
  if (!has_nvcc && !has_python) return prefix / "bin";
  Links programs;
  for (const fs::path& file : ListFolder(prefix / "bin")) {
    const std::string name = file.filename();
    if (!(has_nvcc && name == "nvcc") && !(has_python && name.starts_with("python")))
      programs[name] = file;
  }
  return build.links().Make(programs);
}

void AddPlace(const fs::path& prefix, FoundInput::Origin origin, const RecipeBuild& build,
              InputSettings& settings) {
  if (origin == FoundInput::kBuiltIn || origin == FoundInput::kPython ||
      origin == FoundInput::kSystem || prefix == "/usr") {
    return;
  }
  if (origin != FoundInput::kProvided && Present(prefix / "bin"))
    AddOnce(settings.path, ProgramsOf(prefix, origin, build));
  // Torch loads its own GPU libraries first, and a path to them would tie the result to this place.
  const bool loaded_by_torch =
      settings.has_torch &&
      (origin == FoundInput::kCuda || origin == FoundInput::kRocm || origin == FoundInput::kWheel);
  AddPrefix(prefix, !loaded_by_torch, build.links(), settings);
  if (origin != FoundInput::kSupplied) return;
  for (const fs::path& folder : PythonFoldersOf(prefix)) AddOnce(settings.python_path, folder);
  const auto listed = TryReadFile(prefix / "nix-support/propagated-build-inputs");
  for (const fs::path next : SplitAny(listed.value_or(""))) {
    if (!next.is_absolute() || std::ranges::count(settings.propagated, next) > 0) continue;
    settings.propagated.push_back(next);
    AddPlace(next, origin, build, settings);
  }
}

void AddProgram(const FoundInput& found, const Package* package, const RecipeBuild& build,
                InputSettings& settings) {
  if (package == nullptr || package->program.empty() || found.origin != FoundInput::kProvided)
    return;
  AddOnce(settings.path, ProgramsOf(build.links().Plain(found.prefix), found.origin, build));
}

void AddInput(const UsedInput& input, const RecipeBuild& build, InputSettings& settings) {
  if (input.node == nullptr || input.node->kind != Node::kInput) {
    return AddPlace(build.Resolve(input.path), FoundInput::kSupplied, build, settings);
  }
  const Package* package = build.catalog.Find(input.node->scope, input.node->name);
  if (input.direct && package != nullptr) AddOnce(settings.hooks, package->hook);
  const FoundInput& found = build.inputs.found.at(input.node->id);
  AddProgram(found, package, build, settings);
  if (found.origin == FoundInput::kPython && found.prefix == build.machine.python_prefix) {
    for (const fs::path& folder : PythonFoldersOf(found.prefix))
      AddOnce(settings.python_path, folder);
  }
  const bool wants_cxxdev = input.path.ends_with(".cxxdev@");
  // That of an installed Torch stands for the toolkit which its headers include.
  if (wants_cxxdev && found.origin == FoundInput::kPython && build.machine.tools.cuda) {
    AddPrefix(build.CudaPrefix(), false, build.links(), settings);
  }
  if (found.outputs.size() < 2) {
    return AddPlace(build.Resolve(input.path), found.origin, build, settings);
  }
  // By their own paths, so that the result does not depend on the links in the store.
  for (const fs::path& output : found.outputs) {
    if (output.filename() == "cxxdev" && !wants_cxxdev) continue;
    AddPlace(build.links().Plain(output), found.origin, build, settings);
  }
}

// What the catalog adds to a recipe, other than Python packages. In nixpkgs another input
// propagates these, so the recipe's consumers get them too.
std::vector<FoundInput> AddedPrefixes(const RecipeBuild& build) {
  std::vector<FoundInput> added;
  for (const std::string& name : build.recipe.facts.adds) {
    const Package* package = build.catalog.Find("packages", name);
    if (package == nullptr || !package->HasFiles()) continue;
    FoundInput found = build.inputs.implied.at(name);
    if (found.origin == FoundInput::kSystem || found.prefix == "/usr") continue;
    found.prefix = build.links().Plain(found.prefix);
    added.push_back(std::move(found));
  }
  return added;
}

bool IsShellName(std::string_view name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, allowed);
}

class VariableWriter {
 public:
  VariableWriter(const Node& node, const RecipeBuild& build, const fs::path& outputs)
      : node_(node), build_(build), outputs_(outputs) {}

  void Set(const std::string& name, const std::string& value, bool exported) {
    // The kernel starts no program whose environment has a longer one.
    constexpr size_t kLongestVariable = 120 << 10;
    if (!IsShellName(name)) return;
    text_ += fmt::format("{}{}={}\n", exported && value.size() < kLongestVariable ? "export " : "",
                         name, Quoted(value));
  }

  void SetAttribute(const std::string& name, const Attribute& attribute) {
    if (!node_.structured || attribute.shape == Attribute::kText) {
      return Set(name, attribute.Text(), !node_.structured);
    }
    if (!IsShellName(name)) return;
    const bool set = attribute.shape == Attribute::kSet;
    text_ += fmt::format("unset {0}; declare -{1} {0}=(", name, set ? 'A' : 'a');
    for (size_t i = 0; i < attribute.words.size(); ++i) {
      const std::string word = Quoted(attribute.words[i]);
      text_ += set && i % 2 == 0 ? "[" + word + "]=" : word + " ";
    }
    text_ += ")\n";
  }

  // Has the variable set to its present value again after each hook.
  void Hold(const std::string& name) {
    if (IsShellName(name))
      text_ += fmt::format("kilnOverrides+=\"export {0}=${{{0}@Q}};\"\n", name);
  }

  // Puts `items` in front of what the variable holds.
  void Extend(const std::string& name, const Strings& items, std::string_view separator = ":") {
    if (items.empty()) return;
    text_ += fmt::format("export {0}={1}\"${{{0}:+{2}${0}}}\"\n", name,
                         Quoted(Join(items, separator)), separator);
  }

  const std::string& text() const { return text_; }

 private:
  std::string Quoted(const std::string& value) const {
    return ShellQuote(WithOutputs(build_.Resolve(value), node_, outputs_));
  }

  const Node& node_;
  const RecipeBuild& build_;
  const fs::path& outputs_;
  std::string text_;
};

void WriteInputSettings(const InputSettings& settings, const RecipeBuild& build,
                        VariableWriter& writer) {
  Strings prefixes = settings.prefixes;
  Strings pkg_config;
  for (const std::string& prefix : prefixes) {
    pkg_config.insert(pkg_config.end(), {prefix + "/lib/pkgconfig", prefix + "/share/pkgconfig"});
  }
  if (const auto& torch = build.machine.tools.python.torch; torch && settings.has_torch) {
    prefixes.push_back(build.links().Plain(torch->root));
  }
  Strings link_flags = settings.link_flags;
  for (const std::string& folder : settings.library_folders) link_flags.push_back("-L" + folder);
  writer.Extend("PATH", settings.path);
  writer.Extend("PYTHONPATH", settings.python_path);
  writer.Extend("CMAKE_PREFIX_PATH", prefixes);
  writer.Extend("CMAKE_LIBRARY_PATH", settings.library_folders);
  writer.Extend("PKG_CONFIG_PATH", pkg_config);
  writer.Extend("NIX_CFLAGS_COMPILE", settings.compile_flags, " ");
  writer.Extend("NIX_LDFLAGS", link_flags, " ");
  // CMake would take an nvcc from an input's prefix before the shim on PATH.
  if (std::ranges::count(settings.hooks, "cuda") > 0)
    writer.Set("kilnNvcc", build.CudaPrefix() / "bin/nvcc", false);
  writer.Set("kilnHooks", Join(settings.hooks, " "), false);
  writer.Set("kilnPythonPath", Join(settings.python_path, ":"), false);
}

// For the fixup phase and its tools.
void WriteFixupSettings(const Node& node, const RecipeBuild& build, VariableWriter& writer) {
  Strings propagated, of_cuda, shared = {"/usr"};
  for (const auto& [role, paths] : node.inputs) {
    for (const std::string& path : paths) {
      const Node* input = build.recipe.graph.NodeAt(path);
      if (input != nullptr && input->kind == Node::kInput) {
        const FoundInput& found = build.inputs.found.at(input->id);
        const bool always_there = found.origin == FoundInput::kBuiltIn ||
                                  found.origin == FoundInput::kSystem ||
                                  found.prefix == build.machine.tools.python.prefix;
        if (always_there) continue;
        if (input->scope == "cudaPackages") AddOnce(of_cuda, build.Resolve(path));
      }
      if (IsPropagating(role)) AddOnce(propagated, build.Resolve(path));
    }
  }
  if (node.id == build.recipe.root) {
    for (const FoundInput& found : AddedPrefixes(build)) AddOnce(propagated, found.prefix);
  }
  for (const Node* input : build.recipe.graph.Closure({node.id})) {
    if (input->kind == Node::kInput && input->name != "cc" &&
        build.inputs.found.at(input->id).origin != FoundInput::kSupplied) {
      AddOnce(shared, build.Resolve(Marker{input->id, "out"}.Text()));
    }
  }
  writer.Set("kilnPropagated", Join(propagated, " "), false);
  writer.Set("kilnCudaInputs", Join(of_cuda, " "), false);
  writer.Set("kilnDriverLink", build.DriverLink(), false);
  writer.Set(kSharedPrefixesVariable, Join(shared, ":"), true);
}

// --env wins over the recipe's attributes, and over what its hooks export unless they build on it.
void WriteOverrides(const Node& node, const RecipeBuild& build, VariableWriter& writer) {
  Environment overrides = build.context.options.env;
  overrides.insert(build.inputs.switches.begin(), build.inputs.switches.end());
  const Strings commands = SplitLines(node.AllText());
  for (const auto& [name, value] : overrides) {
    // The others are in the environment already, and may have had shims put in their place.
    const bool set_by_recipe = node.env.contains(name) || node.attrs.contains(name);
    if (set_by_recipe || !build.env.contains(name)) writer.Set(name, value, true);
    const auto replaces = [&, &name = name](const std::string& command) {
      return Contains(command, "export " + name + "=") && !Contains(command, "$" + name) &&
             !Contains(command, "${" + name);
    };
    if (std::ranges::any_of(commands, replaces)) writer.Hold(name);
  }
}

}  // namespace

std::vector<fs::path> ReadableBy(const Node& node, const RecipeBuild& build) {
  std::vector<fs::path> paths = build.ReadableFor(node);
  // Any build can write such a file, so it opens only what builds are given anyway.
  const fs::path& store = build.context.store.root();
  for (const fs::path& path : InputSettings::Of(node, build).propagated) {
    const fs::path real = toolchain::Resolved(path);
    for (const fs::path& root :
         {store / "toolchain-1", store / "toolkit-1", build.folder() / "built"}) {
      const fs::path inside = real.lexically_relative(toolchain::Resolved(root));
      if (!inside.empty() && !inside.native().starts_with('.'))
        paths.push_back(root / *inside.begin());
    }
  }
  return paths;
}

InputSettings InputSettings::Of(const Node& node, const RecipeBuild& build) {
  std::vector<UsedInput> used;
  for (const auto& [role, paths] : node.inputs) {
    for (const std::string& path : paths) CollectInputs(build.recipe.graph, path, true, used);
  }
  InputSettings settings;
  settings.has_torch = std::ranges::any_of(used, [](const UsedInput& input) {
    return input.node != nullptr && input.node->kind == Node::kInput && input.node->name == "torch";
  });
  for (const UsedInput& input : used) AddInput(input, build, settings);
  for (const auto& [name, found] : build.inputs.implied) {
    AddProgram(found, build.catalog.Find("packages", name), build, settings);
    if (found.origin == FoundInput::kSupplied)
      AddPlace(found.prefix, found.origin, build, settings);
  }
  for (const FoundInput& found : AddedPrefixes(build))
    AddPlace(found.prefix, found.origin, build, settings);
  return settings;
}

std::string WriteVariables(const Node& node, const RecipeBuild& build, const fs::path& outputs,
                           const Environment& own) {
  VariableWriter writer(node, build, outputs);
  writer.Set("name", node.name, !node.structured);
  if (!build.context.options.env.contains(shim::kHardeningVariable)) {
    writer.Set(shim::kHardeningVariable, Join(node.hardening, " "), true);
  }
  for (const auto& [name, attribute] : node.attrs) writer.SetAttribute(name, attribute);
  for (const auto& [role, paths] : node.inputs)
    writer.SetAttribute(role, {Attribute::kList, paths});
  for (const auto& [name, value] : node.env) writer.Set(name, value, true);
  for (const std::string& output : node.outputs) writer.Set(output, outputs / output, true);

  if (const ArchReview archs = ArchReview::Of(node, build.machine); archs.overruled) {
    writer.Set(archs.variable, Join(build.machine.tools.Archs(), ";"), true);
  }
  WriteOverrides(node, build, writer);
  WriteFixupSettings(node, build, writer);
  WriteInputSettings(InputSettings::Of(node, build), build, writer);
  // So that a program finds the libraries that are installed with it, as under nixpkgs' linker.
  if (node.builder != "python") {
    const bool split = std::ranges::count(node.outputs, "lib") > 0;
    writer.Extend("NIX_LDFLAGS", {"-rpath", outputs / (split ? "lib" : "out") / "lib"}, " ");
  }

  writer.Set("__structuredAttrs", node.structured ? "1" : "", false);
  writer.Set("kilnBuilder", node.builder, false);
  writer.Set("kilnOutputs", Join(node.outputs, " "), false);
  writer.Set("kilnPython", build.machine.tools.python.executable, false);
  writer.Set("kilnSitePackages", build.machine.SitePackages(), false);
  for (const auto& [name, value] : own) writer.Set(name, value, false);
  return writer.text();
}

}  // namespace kiln::project::recipe
