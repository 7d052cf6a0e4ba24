#pragma once

#include <map>
#include <optional>
#include <string>

#include "project/front_end.h"

namespace kiln::project::hub {

struct CutlassRelease {
  std::string version;  // The tag that the Hub's builder takes, without its "v".
  std::string wheel;    // The nearest release of nvidia-cutlass on PyPI, which lacks several.
};

// By their names in `depends`.
const std::map<std::string, CutlassRelease>& CutlassReleases();

// The folder with its include/. It comes from the package index if that has the very release, or
// else from NVIDIA's repository. Where that cannot be reached, the nearest release on the index
// stands in, with a warning. nullopt if it would have to be downloaded and may not be.
std::optional<fs::path> CutlassInStore(const std::string& name, const Context& context,
                                       const toolchain::Python& python, bool download);

}  // namespace kiln::project::hub
