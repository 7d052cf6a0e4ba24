#include "project/python/conventions.h"

#include <algorithm>

namespace kiln::project::python {

void ForceBackend(toolchain::Backend backend, Environment& env) {
  const bool cpu = backend == toolchain::Backend::kCpu;
  env.emplace("FORCE_CUDA", cpu ? "0" : "1");
  if (cpu) env["CUDA_VISIBLE_DEVICES"] = "";
}

void NameGpus(const toolchain::Toolchain& tools, Environment& env) {
  if (!tools.cuda) return;
  env.emplace("TORCHKILN_GPUS", Join(tools.Archs(), ";"));
  env["TORCHKILN_SHIM_CUDA"] = tools.cuda->version.MajorMinor().Text();
}

void AnswerEveryProcess(Environment& env) {
  if (Lookup(env, "TORCHKILN_GPUS").empty()) return;
  env["TORCHKILN_SHIM_IN_BUILD"] = "1";
  // The shims are first in both.
  Strings path = Split(Lookup(env, "PATH"), ':');
  path.insert(path.begin() + 1, Split(Lookup(env, "PYTHONPATH"), ':')[0] + "/gpu-bin");
  env["PATH"] = Join(path, ":");
}

Strings ForceBuildVariables(std::string_view setup_script) {
  Strings names;
  for (const std::string& word : SplitAny(setup_script, "\"'")) {
    const bool is_name =
        word.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string::npos;
    if (is_name && word.ends_with("_FORCE_BUILD") && std::ranges::count(names, word) == 0) {
      names.push_back(word);
    }
  }
  return names;
}

}  // namespace kiln::project::python
