#include "cli/launcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/foreground.h"
#include "base/interrupt.h"
#include "base/spawn.h"
#include "compile/cache/real_paths.h"
#include "compile/command/arguments.h"
#include "shim/client.h"
#include "shim/jit_ninja.h"
#include "shim/layout.h"
#include "shim/retarget.h"
#include "shim/step_log.h"

namespace kiln::cli {
namespace {

// Without those that choose a toolchain, which the call has done, or that describe a whole build.
std::vector<Option> LauncherOptions(CompileFlags& flags) {
  std::vector<Option> options;
  flags.AddTo(options);
  std::erase_if(options, [](const Option& option) {
    const Strings others = {"--python", "--backend", "--env", "--trace", "--report", "--executor"};
    return std::ranges::count(others, option.names) != 0 || option.names.starts_with("--slurm");
  });
  return options;
}

CompileFlags ParseLauncherFlags(Strings words) {
  CompileFlags flags;
  words.insert(words.begin(), {"torchkiln", "COMPILER"});
  Dispatch({{.name = words[1], .options = LauncherOptions(flags), .run = [] { return 0; }}},
           static_cast<int>(words.size()), PointersTo(words).data());
  flags.Resolve(Settings());
  if (!flags.session.memory.empty()) ParseBudget(flags.session.memory);
  return flags;
}

CompileFlags FlagsFromVariable() {
  try {
    return ParseLauncherFlags(ShellSplit(Lookup(CurrentEnvironment(), shim::kFlagsVariable)));
  } catch (const InputError& error) {
    throw InputError(fmt::format("in {} or the settings: {}", shim::kFlagsVariable, error.what()),
                     "it takes -j, --memory, --arch and the options of `run` on how to compile");
  }
}

Strings RetargetAsAsked(const Strings& argv) {
  const toolchain::Selection asked = FlagsFromVariable().toolchain;
  if (asked.archs.empty() || compile::DriverOf(argv[0]) != compile::Driver::kNvcc) return argv;
  const toolchain::CudaArchs archs = toolchain::ParseCudaArchs(asked.archs, "--arch");
  return shim::Retarget(argv, archs, shim::ParseRetargetMode(asked.retarget)).argv;
}

// Signals end it as they would a compiler, and its steps with it.
compile::Outcome CompileHere(compile::Request request) {
  InstallStopHandler();
  CompileFlags flags = FlagsFromVariable();
  if (flags.real_paths) request.env[compile::kRealPathsVariable] = "1";
  Session session(flags.session, flags.env);
  session.Finish();  // The build system shows the progress.
  compile::Compiler compiler(session.engine(), flags.compile());
  compile::Outcome outcome = compiler.Run(request);
  shim::AddToStepLog(flags.env, session.totals());
  return outcome;
}

// For python/torchkiln/__init__.py: the variables to set, and where its other modules are.
int PrintPythonSetup(const Strings& words) {
  const Environment env = ParseLauncherFlags(words).env;
  const shim::Layout layout(store::DefaultRoot(env), shim::WithLastingShims(env));
  nlohmann::json variables = {{shim::kProgramVariable, fs::read_symlink("/proc/self/exe").native()},
                              {shim::kJitVariable, layout.python_folder().native() + "/bin"}};
  if (!env.contains(shim::kSocketVariable)) variables[shim::kFlagsVariable] = ShellJoin(words);
  PrintJson({{"variables", variables}, {"modules", layout.python_folder().native()}});
  return 0;
}

}  // namespace

std::optional<int> RunIfLauncher(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "--as-ninja") return EndLike(shim::RunAsNinja({argv + 2, argv + argc}));
  if (mode == "--enable") return PrintPythonSetup({argv + 2, argv + argc});
  return shim::RunIfShim(argc, argv, {RetargetAsAsked, CompileHere});
}

Strings FlagsForLaunchers(CompileFlags flags) {
  flags.toolchain.archs.clear();
  Strings words;
  for (const Option& option : LauncherOptions(flags)) {
    const std::string name = Split(option.names, ',').back();
    if (bool* const* given = std::get_if<bool*>(&option.target); given && **given) {
      words.push_back(name);
    } else if (int* const* number = std::get_if<int*>(&option.target); number && **number != 0) {
      words.push_back(fmt::format("{}={}", name, **number));
    } else if (auto* const* text = std::get_if<std::string*>(&option.target);
               text && !(*text)->empty()) {
      words.push_back(fmt::format("{}={}", name, **text));
    }
  }
  return words;
}

}  // namespace kiln::cli
