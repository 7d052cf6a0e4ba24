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

}  // namespace kiln::project::python
