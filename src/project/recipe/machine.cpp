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
  Machine machine{
      .selection = context.options.toolchain, .env = context.env, .overrides = context.options.env};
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

std::pair<std::string, std::string> NameAndVersion(const fs::path& metadata_folder) {
  const Strings parts = Split(metadata_folder.stem().native(), '-');
  return {package::NormalizeName(parts[0]), parts.size() > 1 ? parts[1] : "0"};
}

void IgnoreOtherCuda(Machine& machine) {
  if (machine.wanted_cuda.empty()) return;
  if (machine.cuda && machine.cuda->version.MajorMinor() == machine.wanted_cuda.MajorMinor())
    return;
  machine.cuda.reset();
  machine.tools.cuda.reset();
  machine.cuda_version = machine.wanted_cuda;
}

void FindToolkits(const Context& context, Machine& machine) {
  const toolchain::Toolchain& tools = machine.tools;
  machine.cuda = tools.cuda;
  try {
    if (!machine.cuda) machine.cuda = toolchain::FindCuda(context.store, tools.python, machine.env);
  } catch (const InputError& error) {
    // A variable names a folder without nvcc. A toolkit is then installed if one is needed.
    (tools.backend == Backend::kCuda ? log::Note : log::Detail)(error.what());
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
  IgnoreOtherCuda(machine);
}

void ListDistributions(Machine& machine) {
  // As on PYTHONPATH, the first of a name is the one that counts.
  machine.distributions = DistributionsIn(machine.python_prefix);
  for (const auto& [name, outputs] : machine.supplied) {
    for (const fs::path& output : outputs) machine.distributions.merge(DistributionsIn(output));
  }
  for (const std::string& folder : machine.tools.python.distributions) {
    machine.distributions.insert(NameAndVersion(folder));
  }
}

Version ParseVersionOption(const std::string& text, std::string_view option) {
  const std::optional<Version> version = Version::Parse(text);
  if (version && version->parts.size() >= 2) return *version;
  throw InputError(fmt::format("{}: '{}' is not a version", option, text),
                   "write it as in --cuda 12.8 or --rocm 6.3.3");
}

Backend ChooseBackend(const BuildOptions& options, const toolchain::Python& python) {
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

void FindUncheckedTools(const Context& context, Machine& machine) {
  toolchain::Toolchain tools{
      .python = toolchain::FindPython(context.store, machine.selection.python, machine.env)};
  if (machine.selection.backend.empty()) {
    machine.selection.backend =
        toolchain::BackendName(ChooseBackend(context.options, tools.python));
  }
  tools.backend = toolchain::ParseBackend(machine.selection.backend);
  TakeRequestedArchs(machine.selection, machine.env, tools);
  machine.tools = tools;
}

// The .pth files of a folder on PYTHONPATH are not read, so the folders that they name go there
// too.
Strings WithPathFiles(const fs::path& site) {
  Strings folders = {site};
  for (const fs::path& file : ListFolder(site)) {
    if (file.extension() != ".pth") continue;
    for (const std::string& line : SplitLines(ReadFile(file))) {
      const fs::path folder = Absolute(Trim(line), site);
      if (folder != site && IsWithin(folder, site) && toolchain::Present(folder))
        folders.push_back(folder);
    }
  }
  return folders;
}

}  // namespace

void Machine::UseTools(const Environment& variables) {
  for (const auto& [name, value] : variables) env[name] = value;
  checked = false;
}

void Machine::Refresh(const Context& context) {
  if (!checked) {
    obstacle.reset();
    FindUncheckedTools(context, *this);
    if (!wanted_cuda.empty()) FindToolkits(context, *this);
    try {
      if (wanted_cuda.empty() || cuda || tools.backend != Backend::kCuda) {
        tools = toolchain::Discover(context.store, selection, env);
        checked = true;
      }
    } catch (const InputError& error) {
      obstacle = error;
    }
    FindToolkits(context, *this);
  }
  ListDistributions(*this);
}

Machine Machine::WithCuda(const Version& version) const {
  Machine other = *this;
  other.wanted_cuda = version;
  other.checked = false;
  other.obstacle.reset();
  IgnoreOtherCuda(other);
  return other;
}

Machine Machine::WithPython(const Version& version) const {
  Machine other = *this;
  other.tools.python.version = version;
  other.tools.python.sys_path.clear();
  std::erase_if(other.distributions, [](const auto& entry) { return entry.first != "torch"; });
  return other;
}

Environment Machine::ScriptVariables() const {
  Environment variables = env;
  for (const fs::path& site : PythonFoldersOf(python_prefix)) {
    Strings folders = WithPathFiles(site);
    if (!Lookup(env, "PYTHONPATH").empty()) folders.push_back(env.at("PYTHONPATH"));
    variables["PYTHONPATH"] = Join(folders, ":");
    variables["PATH"] = (python_prefix / "bin").string() + ":" + Lookup(env, "PATH");
  }
  return variables;
}

Machine Machine::Survey(const Context& context) {
  const BuildOptions& options = context.options;
  Machine machine = WithSuppliedInputs(context);
  if (!options.cuda_version.empty()) {
    machine.wanted_cuda = ParseVersionOption(options.cuda_version, "--cuda");
  }
  if ((options.cuda_version + options.rocm_version + options.recipe.system).empty()) {
    machine.Refresh(context);
  } else {
    FindUncheckedTools(context, machine);
    FindToolkits(context, machine);
    ListDistributions(machine);
  }
  machine.system = machine.tools.python.machine + "-linux";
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
  if (prefix.empty()) return folders;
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

std::map<std::string, std::string> DistributionsIn(const fs::path& prefix) {
  std::map<std::string, std::string> versions;
  for (const fs::path& folder : PythonFoldersOf(prefix)) {
    for (const fs::path& entry : ListFolder(folder)) {
      if (entry.extension() == ".dist-info") versions.insert(NameAndVersion(entry));
    }
  }
  return versions;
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
