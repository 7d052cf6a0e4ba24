#include "project/hub/capabilities.h"

#include <algorithm>

namespace kiln::project::hub {

using toolchain::CudaArch;
using toolchain::CudaArchs;

bool RunsOn(const CudaArchs& archs, int gpu) {
  return std::ranges::any_of(archs, [&](const CudaArch& arch) {
    if (arch.suffix == 'a') return arch.number == gpu;
    return arch.number <= gpu && (arch.Major() == gpu / 10 || (arch.ptx && arch.suffix == 0));
  });
}

CudaArchs MatchCapabilities(const CudaArchs& offered, const CudaArchs& targets,
                            const CudaArchs& buildable) {
  CudaArchs matched;
  for (const CudaArch& target : targets) {
    CudaArchs specific;
    std::optional<CudaArch> plain;
    for (const CudaArch& arch : toolchain::Merged(offered)) {
      if (arch.suffix != 0 && arch.number == target.number) specific.push_back(arch);
      if (arch.suffix == 0 && RunsOn({arch}, target.number)) plain = arch;
    }
    if (!specific.empty()) {
      matched.insert(matched.end(), specific.begin(), specific.end());
    } else if (plain) {
      const bool known = std::ranges::count(buildable, CudaArch{plain->number}) > 0;
      matched.push_back({known ? plain->number : target.number, 0, plain->ptx});
    }
  }
  return toolchain::Merged(std::move(matched));
}

}  // namespace kiln::project::hub
