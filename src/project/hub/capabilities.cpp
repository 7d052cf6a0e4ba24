#include "project/hub/capabilities.h"

#include <algorithm>

namespace kiln::project::hub {

using toolchain::CudaArch;
using toolchain::CudaArchs;

CudaArchs MatchCapabilities(const CudaArchs& offered, const CudaArchs& targets,
                            const CudaArchs& buildable) {
  CudaArchs matched;
  for (const CudaArch& target : targets) {
    CudaArchs specific;
    std::optional<CudaArch> nearest;
    for (const CudaArch& arch : toolchain::Merged(offered)) {
      if (arch.suffix != 0 && arch.number == target.number) specific.push_back(arch);
      if (toolchain::RunsOn({arch}, target.number)) nearest = arch;
    }
    if (!specific.empty()) {
      matched.insert(matched.end(), specific.begin(), specific.end());
    } else if (nearest) {
      if (std::ranges::count(buildable, CudaArch{nearest->number}) == 0) {
        nearest->number = target.number;
      }
      matched.push_back(*nearest);
    }
  }
  return toolchain::Merged(std::move(matched));
}

}  // namespace kiln::project::hub
