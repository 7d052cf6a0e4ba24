#include "toolchain/llvm.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "toolchain/version.h"

namespace kiln::toolchain {

std::vector<fs::path> LlvmPrefixes() {
  constexpr std::string_view kStart = "/usr/lib/llvm-";
  std::vector<fs::path> prefixes = ListFolder("/usr/lib");
  std::erase_if(prefixes, [&](const fs::path& path) { return !path.native().starts_with(kStart); });
  std::ranges::sort(prefixes, std::greater(), [&](const fs::path& path) {
    return Version::Leading(path.native().substr(kStart.size()));
  });
  return prefixes;
}

fs::path RequireLlvmProgram(const std::string& name, const Environment& env) {
  std::string path = Lookup(env, "PATH");
  for (const fs::path& prefix : LlvmPrefixes()) path += ":" + (prefix / "bin").string();
  if (const auto program = FindProgram(name, {{"PATH", path}})) return *program;
  throw InputError(fmt::format("changing a Mach-O file needs {}, which is not on PATH", name),
                   "apt install llvm, or conda install -c conda-forge llvm-tools");
}

}  // namespace kiln::toolchain
