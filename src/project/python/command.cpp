#include "project/python/command.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/foreground.h"
#include "base/log.h"
#include "project/python/conventions.h"
#include "shim/context.h"
#include "shim/layout.h"
#include "shim/server.h"
#include "shim/step_log.h"
#include "toolchain/cuda_parts.h"

namespace kiln::project::python {
namespace {

// Unlike a build, a command keeps its own choices wherever they work.
void UseToolchain(const toolchain::Toolchain& tools, const toolchain::Selection& selection,
                  shim::ServerOptions& options) {
  const Environment before = options.env;
  Environment& env = options.env;
  tools.Export(env);
  const auto restore = [&](const char* name) {
    env.erase(name);
    if (before.contains(name)) env[name] = before.at(name);
  };
  restore("PATH");
  if (FindProgram("g++", before) == tools.host.cxx || before.contains("CXX")) {
    restore("CC");
    restore("CXX");
  }
  // Torch finds the same GPUs, and then writes the flags that a plain process would.
  if (tools.cuda && !tools.archs_requested && tools.archs_origin != "Torch" &&
      std::ranges::none_of(tools.cuda_archs, &toolchain::CudaArch::ptx)) {
    restore("TORCH_CUDA_ARCH_LIST");
  }
  if (!selection.python.empty()) {
    env["PATH"] = tools.python.executable.parent_path().string() + ":" + Lookup(env, "PATH");
  }
  if (tools.backend != toolchain::Backend::kCpu || !selection.backend.empty()) {
    ForceBackend(tools.backend, env);
  }
  if (tools.archs_requested) options.archs = tools.cuda_archs;
  options.archs_origin = tools.archs_origin;
  if (!tools.cuda) return;
  options.cuda_prefixes = toolchain::CudaPrefixes(*tools.cuda, tools.python);
  if (tools.archs_requested || tools.archs_origin == "Torch") NameGpus(tools, env);
}

// For a CMake project, or an environment that the command is about to create.
void UseCudaAlone(const Context& context, shim::ServerOptions& options) {
  const std::optional<toolchain::CudaToolkit> cuda =
      toolchain::FindCuda(context.store, {}, context.env);
  const std::string& flag = context.options.toolchain.archs;
  if (!cuda && !flag.empty()) {
    throw InputError("--arch is set, but no CUDA toolkit was found", "set CUDA_HOME");
  }
  if (!cuda) return;
  options.env["CUDA_HOME"] = cuda->root;
  options.cuda_prefixes = {cuda->root};
  const auto [list, origin] =
      toolchain::RequestedArchs(context.options.toolchain, toolchain::Backend::kCuda, context.env);
  if (list.empty()) return;
  options.archs_origin = origin;
  options.archs = toolchain::CheckArchs(toolchain::ParseCudaArchs(list, options.archs_origin),
                                        *cuda, options.archs_origin);
  options.env["TORCH_CUDA_ARCH_LIST"] = Join(toolchain::ArchTexts(options.archs), ";");
}

shim::ServerOptions OptionsForCommand(const Context& context) {
  const toolchain::Selection& selection = context.options.toolchain;
  shim::ServerOptions options{.env = shim::WithLastingShims(context.env)};
  options.retarget = shim::ParseRetargetMode(selection.retarget);
  try {
    const toolchain::Toolchain tools = toolchain::Discover(context.store, selection, context.env);
    UseToolchain(tools, selection, options);
    if (tools.backend != toolchain::Backend::kCpu || !selection.backend.empty()) return options;
  } catch (const InputError& error) {
    if (!selection.python.empty() || !selection.backend.empty()) throw;
    log::Detail(fmt::format("not setting up for Torch: {}", error.what()));
  }
  UseCudaAlone(context, options);
  return options;
}

}  // namespace

CommandResult RunWithShims(const Context& context, const Strings& argv, Strings flags) {
  const shim::ServerOptions options = OptionsForCommand(context);
  shim::Server server(context.engine, context.compiler, options);
  Environment env = server.env();
  if (!FindProgram(argv.at(0), env)) {
    throw InputError(fmt::format("'{}' is not a program that can be run", argv[0]),
                     "give its path, or put its folder on PATH");
  }
  if (!options.archs.empty()) {
    flags.push_back("--arch=" + Join(toolchain::ArchTexts(options.archs), ";"));
  }
  env[shim::kFlagsVariable] = ShellJoin(flags);
  env[shim::kContextVariable] = shim::OwnContext();
  env[shim::kJitVariable] = Split(Lookup(env, "PYTHONPATH"), ':')[0] + "/bin";
  // A build system holds a pipe for each of its jobs, whose number we have raised.
  const ProcessResult result =
      RunInForeground({.argv = argv, .env = env}, 8 * context.engine.jobs());
  const shim::Report report = server.Finish();
  if (!result.ok() && !report.advice.empty()) log::Note(report.advice);
  return {result, shim::ReadStepLog(env)};
}

}  // namespace kiln::project::python
