#include "project/recipe/recipe_build.h"

#include <fmt/core.h>

#include <algorithm>

#include "project/script_sandbox.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

using toolchain::Present;

// The toolchain, with a toolkit that the recipe's inputs lie in even if the backend is another.
toolchain::Toolchain ToolsInUse(const Machine& machine, const Inputs& inputs) {
  toolchain::Toolchain tools = machine.tools;
  for (const auto& [id, input] : inputs.found) {
    if (input.origin == FoundInput::kCuda) tools.cuda = machine.cuda;
    if (input.origin == FoundInput::kRocm) tools.rocm = machine.rocm;
  }
  return tools;
}

Environment SharedEnvironment(const Context& context, const Machine& machine,
                              const Inputs& inputs) {
  const Environment variables = machine.ScriptVariables();
  const Context with_inputs{context.options, variables, context.store, context.engine,
                            context.compiler};
  Environment env = ScriptEnvironment(with_inputs, machine.tools);
  const toolchain::Toolchain tools = ToolsInUse(machine, inputs);
  if (tools.cuda) env["CUDA_HOME"] = tools.cuda->root;
  if (tools.rocm) env["ROCM_PATH"] = tools.rocm->root;
  // Recipes have attributes in lower case, such as `src`, `prefix` and `patches`, and a variable
  // of that name in the user's shell must not pass for one.
  std::erase_if(env, [&](const auto& variable) {
    const std::string& name = variable.first;
    const bool like_an_attribute = name[0] >= 'a' && name[0] <= 'z' && !name.ends_with("_proxy");
    return like_an_attribute || name == "BASH_ENV" || name == "SHELLOPTS" || name == "CDPATH";
  });
  env.emplace("SOURCE_DATE_EPOCH", "315532800");
  return env;
}

// nvidia-smi's neighbour on any distribution; the usual place on one that has no driver yet.
fs::path DriverFolder(const std::string& cpu) {
  const fs::path usual = fmt::format("/usr/lib/{}-linux-gnu", cpu);
  for (const fs::path& folder :
       {usual, fs::path("/usr/lib64"), fs::path("/usr/lib"), fs::path("/usr/lib/wsl/lib"),
        fs::path("/usr/local/nvidia/lib64"), fs::path("/run/opengl-driver/lib")}) {
    if (Present(folder / "libcuda.so.1")) return folder;
  }
  return Present(usual) ? usual : "/usr/lib64";
}

// Makes the link `name` a folder of links, so that its entries can be changed one by one.
void OpenFolder(Links& links, const fs::path& name) {
  const auto folder = links.extract(name);
  if (folder.empty()) return;
  for (const fs::path& entry : ListFolder(folder.mapped())) links[name / entry.filename()] = entry;
}

}  // namespace

RecipeBuild::RecipeBuild(const Context& context, const PreparedRecipe& prepared)
    : context(context),
      machine(prepared.machine),
      catalog(prepared.catalog),
      recipe(prepared.recipe),
      inputs(prepared.inputs),
      env(SharedEnvironment(context, machine, inputs)),
      confinement(ScriptConfinement(context, ToolsInUse(machine, inputs), env)),
      shims_(context.store.root(), env),
      folder_(shims_.folder().parent_path() / "recipes-1"),
      links_(folder_ / "links") {
  MakeDirectories(links_.root());
  for (const fs::path& file : recipe.graph.files) {
    if (!shim::IsPlainPath(file)) spellings_[file] = links_.Plain(file);
  }
}

void RecipeBuild::Place(const Node& node, const fs::path& path) {
  placed_[node.id] = {path, links_.Plain(path), node.kind == Node::kDerivation};
}

void RecipeBuild::PlaceAsAlias(const Node& node, const fs::path& path) {
  placed_[node.id] = {path, links_.Plain(path)};
}

bool RecipeBuild::UsesNvcc() const {
  return recipe.Uses("cuda_nvcc") || recipe.Uses("cudatoolkit") ||
         (machine.tools.cuda && recipe.Uses("torch"));
}

fs::path RecipeBuild::DriverLink() const {
  const fs::path folder = DriverFolder(machine.tools.python.machine);
  Links links;
  for (const char* name :
       {"libcuda.so", "libcuda.so.1", "libnvcuvid.so.1", "libnvidia-encode.so.1",
        "libnvidia-ml.so.1", "libnvidia-ptxjitcompiler.so.1", "libnvoptix.so.1"}) {
    links[fs::path("lib") / name] = folder / name;
  }
  return links_.Make(links);
}

// With the shim for nvcc, so that a script which names it by this path still reaches the engine.
fs::path RecipeBuild::CudaPrefix() const {
  fs::path view = Lookup(shims_.env(), "CUDA_HOME");
  const auto stub = inputs.implied.find("cuda_driver_stub");
  const bool uses_nvcc = UsesNvcc();
  if (Present(view / "lib") && uses_nvcc && stub == inputs.implied.end()) return view;
  Links links;
  for (const fs::path& entry : ListFolder(view)) links.emplace(entry.filename(), entry);
  links.emplace("lib", view / "lib64");
  if (!uses_nvcc) {
    OpenFolder(links, "bin");
    links.erase("bin/nvcc");
  }
  if (stub != inputs.implied.end()) {
    OpenFolder(links, "lib");
    OpenFolder(links, "lib/stubs");
    links["lib64"] = "lib";
    // The loader asks for the second name, which no toolkit has.
    for (const char* name : {"lib/stubs/libcuda.so", "lib/stubs/libcuda.so.1"}) {
      links[name] = stub->second.library;
    }
  }
  return links_.Make(links);
}

fs::path RecipeBuild::ToolchainPrefix(const std::string& name) const {
  const toolchain::Python& python = machine.tools.python;
  if (name == "driverLink") return DriverLink();
  if (name != "python") return "/usr";
  if (toolchain::Resolved(python.prefix / "bin/python") == toolchain::Resolved(python.executable)) {
    return python.prefix;
  }
  // Only an installation outside a virtual environment can lack that name.
  return links_.Make({{"bin/python", python.executable},
                      {"bin/python3", python.executable},
                      {"include", python.prefix / "include"},
                      {"lib", python.prefix / "lib"}});
}

void RecipeBuild::PlaceInput(const Node& node) {
  const FoundInput& input = inputs.found.at(node.id);
  if (input.origin == FoundInput::kCuda) return Place(node, CudaPrefix());
  if (input.origin == FoundInput::kRocm) return Place(node, Lookup(shims_.env(), "ROCM_PATH"));
  if (input.bare) return Place(node, links_.Make({{"lib", input.prefix}}));
  if (input.outputs.size() > 1) return Place(node, links_.Make(MergePrefixes(input.outputs)));
  if (input.origin != FoundInput::kBuiltIn || node.scope != "toolchain") {
    return Place(node, input.prefix);
  }
  if (node.name != "cc") return Place(node, ToolchainPrefix(node.name));
  // The engine knows a shim only by its own path.
  Links compilers;
  for (const std::string name : {"cc", "gcc", "clang", "c++", "g++", "clang++"}) {
    const std::string shim = Lookup(shims_.env(), name.ends_with("++") ? "CXX" : "CC");
    if (shim.empty()) continue;
    compilers["bin/" + name] = shim;
    spellings_[Marker{node.id, "out"}.Text() + "/bin/" + name] = shim;
  }
  Place(node, links_.Make(compilers));
}

std::string RecipeBuild::Resolve(std::string text) const {
  // Backwards, so that "clang++" comes before "clang" and a file before its folder.
  for (auto at = spellings_.rbegin(); at != spellings_.rend(); ++at) {
    text = ReplaceAll(text, at->first, at->second);
  }
  return ReplaceMarkers(text, [&](const Marker& marker) {
    const Placed& placed = placed_.at(marker.id);
    return (placed.has_outputs ? placed.plain / marker.output : placed.plain).string();
  });
}

std::vector<fs::path> RecipeBuild::ReadableFor(const Node& node) const {
  std::vector<fs::path> paths = machine.provided;
  paths.push_back(links_.root());
  for (const auto& [name, input] : inputs.implied) {
    if (input.origin != FoundInput::kSystem) paths.push_back(input.prefix);
  }
  std::vector<const Node*> nodes = recipe.graph.Closure({node.id});
  for (const Node* other : nodes) {
    for (const fs::path& file : recipe.graph.FilesOf(*other)) paths.push_back(file);
    const auto found = inputs.found.find(other->id);
    const bool visible = found != inputs.found.end() && found->second.origin == FoundInput::kSystem;
    if (other->id != node.id && !visible) paths.push_back(placed_.at(other->id).real);
    if (found == inputs.found.end()) continue;
    if (found->second.bare) paths.push_back(found->second.prefix);
    paths.insert(paths.end(), found->second.outputs.begin(), found->second.outputs.end());
  }
  std::erase_if(paths, [](const fs::path& path) { return !Present(path); });
  return paths;
}

}  // namespace kiln::project::recipe
