#include "project/python/conventions.h"

#include <algorithm>

namespace kiln::project::python {

void ForceBackend(toolchain::Backend backend, Environment& env) {
  const bool cpu = backend == toolchain::Backend::kCpu;
  env.emplace("FORCE_CUDA", cpu ? "0" : "1");
  if (cpu) env["CUDA_VISIBLE_DEVICES"] = "";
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

std::string AdviceForScript(std::string_view log, bool confined, bool network) {
  const auto says = [&](const Strings& texts) {
    return std::ranges::any_of(texts, [&](const std::string& text) { return Contains(log, text); });
  };
  if (says({"No module named 'torch'", "needs Torch to build"})) {
    return "install Torch in the target environment first, or choose another with --python";
  }
  if (says({"ModuleNotFoundError"})) {
    return "the project imports a package that it does not declare; install it in the environment";
  }
  if (!confined) return "";
  if (!network && says({"name resolution", "Network is unreachable", "Could not resolve host",
                        "Connection refused", "Name or service not known"})) {
    return "build scripts have no network; pass --allow-network if you trust this one";
  }
  if (says({"Read-only file system"})) {
    return "build scripts may write only to their copy of the source; --sandbox=off lifts that";
  }
  if (says({"No CUDA GPUs are available", "Found no NVIDIA driver"})) {
    return "build scripts see no GPU in the sandbox; --sandbox=off shows them this machine's";
  }
  return "";
}

}  // namespace kiln::project::python
