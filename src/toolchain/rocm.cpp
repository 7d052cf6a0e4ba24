#include "toolchain/rocm.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {
namespace {

std::optional<RocmToolkit> RocmIn(const fs::path& root) {
  if (!Present(root / "bin/hipcc")) return std::nullopt;
  RocmToolkit rocm{.root = root, .hipcc = root / "bin/hipcc"};
  const Strings words = SplitAny(TryReadFile(root / "include/hip/hip_version.h").value_or(""));
  for (const char* macro : {"HIP_VERSION_MAJOR", "HIP_VERSION_MINOR"}) {
    const auto name = std::ranges::find(words, macro);
    if (words.end() - name < 2) {
      throw InputError(fmt::format("{} has hipcc but no include/hip/hip_version.h", root.string()),
                       "install HIP's development files (libamdhip64-dev on Debian)");
    }
    rocm.version.parts.push_back(Version::Leading(name[1])[0]);
  }
  return rocm;
}

}  // namespace

std::optional<RocmToolkit> FindRocm(const Environment& env) {
  for (const char* variable : {"ROCM_PATH", "ROCM_HOME"}) {
    const std::string root = Lookup(env, variable);
    if (root.empty()) continue;
    if (std::optional<RocmToolkit> rocm = RocmIn(Absolute(root))) return rocm;
    throw InputError(fmt::format("{} is {}, which has no bin/hipcc", variable, root),
                     fmt::format("correct {}, or unset it to have ROCm found", variable));
  }
  for (const fs::path& hipcc : RealProgramsOnPath("hipcc", env)) {
    if (auto rocm = RocmIn(Resolved(hipcc).parent_path().parent_path())) return rocm;
  }
  return RocmIn("/opt/rocm");
}

}  // namespace kiln::toolchain
