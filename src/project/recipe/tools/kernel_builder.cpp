// Stand-ins for the two programs that the kernel builder's derivation runs. Where upstream's
// build2cmake writes a CMake project that works out the flags, ours takes the commands of the Hub
// front end, and writes a CMake project that only runs them.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "audit/check.h"
#include "base/error.h"
#include "project/hub/depends.h"
#include "project/hub/hipify.h"
#include "project/hub/planner.h"
#include "project/recipe/tools/tools.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

struct ToolArguments {
  std::map<std::string, std::string> options;
  Strings others;
};

// `options` holds the default of each option that takes a value.
ToolArguments ParseToolArguments(std::string_view tool, const Strings& arguments,
                                 std::map<std::string, std::string> options) {
  ToolArguments parsed{std::move(options)};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const auto option = parsed.options.find(Split(argument, '=')[0]);
    if (option != parsed.options.end() && Contains(argument, "=")) {
      option->second = argument.substr(argument.find('=') + 1);
    } else if (option != parsed.options.end() && i + 1 < arguments.size()) {
      option->second = arguments[++i];
    } else if (!argument.starts_with('-')) {
      parsed.others.push_back(argument);
    } else if (argument != "--force" && argument != "-f") {
      throw Error(fmt::format("{}: the option {} is not supported", tool, argument));
    }
  }
  return parsed;
}

// The derivation has a fixed list, which may start below what this nvcc can build.
std::string BuildableArchs(store::Store& store, const Environment& env) {
  const std::optional<toolchain::CudaToolkit> cuda =
      toolchain::FindCuda(store, toolchain::FindPython(store, "python", env), env);
  Strings kept;
  for (const toolchain::CudaArch& arch :
       toolchain::ParseCudaArchs(Lookup(env, "TORCH_CUDA_ARCH_LIST"), "TORCH_CUDA_ARCH_LIST")) {
    if (!cuda || cuda->Supports(toolchain::InToolkitsTerms(arch, *cuda))) {
      kept.push_back(arch.Text());
    } else {
      WarnFromTool(fmt::format("leaving out the architecture {}, which nvcc {} cannot build",
                               arch.Text(), cuda->version.Text()));
    }
  }
  return Join(kept, ";");
}

// Each command is a script of its own, so that CMake has none of its arguments to quote.
std::string WriteRule(const hub::PlannedCommand& command, const std::string& depends) {
  const fs::path script = command.output.string() + ".sh";
  WriteFile(script, fmt::format("cd {} && exec {}\n", ShellQuote(command.cwd.native()),
                                ShellJoin(command.argv)));
  return fmt::format("add_custom_command(OUTPUT \"{}\" COMMAND sh \"{}\" DEPENDS{})\n",
                     command.output.string(), script.string(), depends);
}

std::string CmakeProjectOf(const hub::Plan& plan) {
  std::string text = fmt::format(
      "cmake_minimum_required(VERSION 3.16)\nproject({} LANGUAGES NONE)\n"
      "# The commands below already name the same Python and compilers.\n"
      "set(settled ${{Python_EXECUTABLE}} ${{CMAKE_CUDA_HOST_COMPILER}} ${{HIP_ROOT_DIR}}\n"
      "  ${{CMAKE_HIP_COMPILER_ROCM_ROOT}})\n",
      plan.ops_name);
  if (!plan.link) return text + "install(CODE \"\")\n";
  std::string objects;
  for (const hub::PlannedCommand& command : plan.compiles) {
    text += WriteRule(command, "");
    objects += fmt::format(" \"{}\"", command.output.string());
  }
  return text + WriteRule(*plan.link, objects) +
         fmt::format(
             "add_custom_target(module ALL DEPENDS \"{0}\")\n"
             "install(PROGRAMS \"{0}\" DESTINATION {1})\n",
             plan.link->output.string(), plan.ops_name);
}

}  // namespace

void Build2cmake(const Strings& arguments) {
  ToolArguments parsed =
      ParseToolArguments("build2cmake", arguments, {{"--backend", ""}, {"--ops-id", ""}});
  if (parsed.others.size() != 2 || parsed.others[0] != "generate-torch") {
    throw Error(
        "build2cmake: only `generate-torch [--backend NAME] [--ops-id ID] build.toml` is "
        "supported");
  }
  BuildOptions options;
  options.source = parsed.others[1];
  options.toolchain.python = "python";
  options.toolchain.backend = parsed.options["--backend"];
  options.hub.ops_id = parsed.options["--ops-id"];
  if (options.toolchain.backend == "metal") {
    WarnFromTool("the recipe asks for Metal, which needs a Mac; building the CPU backend instead");
    options.toolchain.backend = "cpu";
  }

  // The real store is out of reach here. This one only holds the probes of the toolchain.
  const Environment env = CurrentEnvironment();
  store::Store store(fs::temp_directory_path() / "build2cmake");
  engine::Engine engine(store, {});
  compile::Compiler compiler(engine, {});
  const Context context{options, env, store, engine, compiler};
  if (options.toolchain.backend == "cuda") options.toolchain.archs = BuildableArchs(store, env);
  // What the recipe's inputs supply is on the include path already.
  for (const std::string& prefix : SplitAny(Lookup(env, "CMAKE_PREFIX_PATH"), ":")) {
    if (!toolchain::Present(fs::path(prefix) / "include/cutlass")) continue;
    for (const std::string& name : hub::KnownDependencies()) {
      if (name.starts_with("cutlass")) options.hub.depends.push_back(name + "=" + prefix);
    }
  }

  const hub::Plan plan =
      hub::MakePlan(context, Absolute(options.source).parent_path() / ".build2cmake");
  if (!plan.missing.empty()) {
    throw Error(
        fmt::format("build.toml depends on {}, which was not found", Join(plan.missing, " and ")),
        "add it to the recipe's inputs");
  }
  for (const auto& [path, text] : plan.generated) WriteFile(path, text);
  WriteFile(plan.project.root / plan.project.manifest.PackageDir() / "_ops.py",
            plan.generated.at(plan.OpsFile()));
  if (plan.target.backend == "rocm" && plan.link) hub::Hipify(context, plan);
  WriteFile(plan.project.root / "CMakeLists.txt", CmakeProjectOf(plan));
}

void KernelAbiCheck(const Strings& arguments) {
  const audit::AbiPolicy usual;
  ToolArguments parsed = ParseToolArguments("kernel-abi-check", arguments,
                                            {{"--manylinux", usual.manylinux},
                                             {"--python-abi", usual.python_abi},
                                             {"--macos", usual.macos}});
  for (const std::string& path : parsed.others) {
    const Strings faults = audit::CheckAbi(path, {.manylinux = parsed.options["--manylinux"],
                                                  .python_abi = parsed.options["--python-abi"],
                                                  .macos = parsed.options["--macos"]});
    if (faults.empty()) continue;
    throw Error("kernel-abi-check: " + Join(faults, "; "),
                "build with an older glibc and libstdc++, or turn doAbiCheck off");
  }
}

}  // namespace kiln::project::recipe
