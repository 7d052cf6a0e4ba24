#include "project/recipe/machine.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "package/metadata.h"
#include "project/output_folder.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

using toolchain::Backend;
using toolchain::Version;

Machine WithSuppliedInputs(const Context& context) {
  Machine machine{.env = context.env};
  Strings python_path;
  for (const std::string& assignment : context.options.recipe.inputs) {
    const auto [name, typed] = SplitAssignment(assignment, "--input");
    const fs::path path = Absolute(typed);
    if (typed.empty() || !toolchain::Present(path)) {
      throw InputError(fmt::format("--input {}: '{}' does not exist", name, typed),
                       "give the folder that holds its include/, lib/ or bin/");
    }
    machine.supplied[name] = OutputsAround(path);
    for (const fs::path& output : machine.supplied[name]) {
      for (const fs::path& folder : PythonFoldersOf(output)) python_path.push_back(folder);
    }
  }
  if (python_path.empty()) return machine;
  // Before Python is probed, so that a Torch given this way is the one that is built against.
  for (const std::string& folder : SplitAny(Lookup(machine.env, "PYTHONPATH"), ":")) {
    python_path.push_back(folder);
  }
  machine.env["PYTHONPATH"] = Join(python_path, ":");
  return machine;
}

void FillInFromTools(const Context& context, Machine& machine) {
  const toolchain::Toolchain& tools = machine.tools;
  machine.system = tools.python.machine + "-linux";
  machine.cuda = tools.cuda;
  try {
    if (!machine.cuda) machine.cuda = toolchain::FindCuda(context.store, tools.python, machine.env);
  } catch (const InputError& error) {
    log::Detail(error.what());  // It matters only if the recipe needs CUDA, which is then missing.
  }
  machine.rocm = tools.rocm ? tools.rocm : toolchain::FindRocm(machine.env);

  // Recipes read these even when they build for the CPU.
  const toolchain::Torch torch = tools.python.torch.value_or(toolchain::Torch{});
  machine.cuda_version = machine.cuda ? machine.cuda->version : torch.cuda;
  if (machine.cuda_version.empty()) machine.cuda_version = {{12, 8}};
  machine.rocm_version = machine.rocm ? machine.rocm->version : torch.hip;
  if (machine.rocm_version.empty()) machine.rocm_version = {{6, 3, 3}};
  machine.cuda_capabilities =
      toolchain::ArchTexts(tools.cuda_archs.empty() ? torch.cuda_archs : tools.cuda_archs);
  if (machine.cuda_capabilities.empty()) machine.cuda_capabilities = {"8.0", "8.6", "9.0"};
  machine.rocm_targets = tools.rocm_archs.empty() ? torch.rocm_archs : tools.rocm_archs;
  if (machine.rocm_targets.empty()) machine.rocm_targets = {"gfx90a", "gfx942"};

  for (const std::string& folder : tools.python.distributions) {
    const Strings parts = Split(fs::path(folder).stem().native(), '-');
    machine.distributions.emplace(package::NormalizeName(parts[0]),
                                  parts.size() > 1 ? parts[1] : "0");
  }
}

Version ParseVersionOption(const std::string& text, std::string_view option) {
  const std::optional<Version> version = Version::Parse(text);
  if (version && version->parts.size() >= 2) return *version;
  throw InputError(fmt::format("{}: '{}' is not a version", option, text),
                   "write it as in --cuda 12.8 or --rocm 6.3.3");
}

Backend BackendForPlan(const BuildOptions& options, const toolchain::Python& python) {
  if (!options.toolchain.backend.empty()) return toolchain::ParseBackend(options.toolchain.backend);
  if (options.recipe.system.ends_with("-darwin")) return Backend::kCpu;
  if (!options.cuda_version.empty()) return Backend::kCuda;
  return options.rocm_version.empty() ? toolchain::DefaultBackend(python) : Backend::kRocm;
}

// The user's list is taken as it is: the toolkit that will judge it may not be this machine's.
void TakeRequestedArchs(const toolchain::Selection& selection, const Environment& env,
                        toolchain::Toolchain& tools) {
  if (tools.backend == Backend::kCpu) return;
  const auto [list, origin] = toolchain::RequestedArchs(selection, tools.backend, env);
  if (list.empty()) return;
  tools.archs_origin = origin;
  tools.archs_requested = true;
  if (tools.backend == Backend::kCuda) {
    tools.cuda_archs = toolchain::ParseCudaArchs(list, tools.archs_origin);
  } else {
    tools.rocm_archs = toolchain::ParseRocmArchs(list, tools.archs_origin);
  }
}

toolchain::Toolchain ToolsForPlan(const Context& context, const Environment& env) {
  const BuildOptions& options = context.options;
  toolchain::Toolchain tools{
      .python = toolchain::FindPython(context.store, options.toolchain.python, env)};
  tools.backend = BackendForPlan(options, tools.python);
  TakeRequestedArchs(options.toolchain, env, tools);
  if (!(options.cuda_version + options.rocm_version + options.recipe.system).empty()) return tools;
  try {
    return toolchain::Discover(context.store, options.toolchain, env);
  } catch (const InputError& error) {
    log::Warn(fmt::format("this machine could not build it: {}", error.what()), error.hint());
    return tools;
  }
}

}  // namespace

Machine Machine::ForBuild(const Context& context) {
  Machine machine = WithSuppliedInputs(context);
  machine.tools = toolchain::Discover(context.store, context.options.toolchain, machine.env);
  FillInFromTools(context, machine);
  return machine;
}

Machine Machine::ForPlan(const Context& context) {
  const BuildOptions& options = context.options;
  Machine machine = WithSuppliedInputs(context);
  machine.tools = ToolsForPlan(context, machine.env);
  FillInFromTools(context, machine);
  if (!options.cuda_version.empty()) {
    machine.cuda_version = ParseVersionOption(options.cuda_version, "--cuda");
  }
  if (!options.rocm_version.empty()) {
    machine.rocm_version = ParseVersionOption(options.rocm_version, "--rocm");
  }
  if (options.recipe.system.empty()) return machine;
  const Strings systems = {"x86_64-linux", "aarch64-linux", "x86_64-darwin", "aarch64-darwin"};
  if (std::ranges::count(systems, options.recipe.system) == 0) {
    throw InputError(fmt::format("--system: cannot plan for '{}'", options.recipe.system),
                     "choose " + Join(systems, ", "));
  }
  machine.system = options.recipe.system;
  if (machine.system.ends_with("-darwin")) machine.tools.host = {.clang = true};
  return machine;
}

std::string Machine::SitePackages() const {
  return fmt::format("lib/python{}/site-packages", tools.python.version.MajorMinor().Text());
}

std::vector<fs::path> PythonFoldersOf(const fs::path& prefix) {
  std::vector<fs::path> folders;
  for (const fs::path& entry : ListFolder(prefix / "lib")) {
    if (entry.filename().native().starts_with("python3") &&
        toolchain::Present(entry / "site-packages")) {
      folders.push_back(entry / "site-packages");
    }
  }
  const auto is_metadata = [](const fs::path& entry) { return entry.extension() == ".dist-info"; };
  if (std::ranges::any_of(ListFolder(prefix), is_metadata)) folders.push_back(prefix);
  return folders;
}

std::pair<std::string, std::string> SplitAssignment(const std::string& text,
                                                    std::string_view option) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0) {
    throw InputError(fmt::format("{}: '{}' is not an assignment", option, text),
                     fmt::format("write {} NAME=VALUE", option));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

}  // namespace kiln::project::recipe
