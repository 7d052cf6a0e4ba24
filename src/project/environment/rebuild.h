#pragma once

#include <string>
#include <vector>

#include "audit/fit.h"
#include "project/environment/build.h"

namespace kiln::project::environment {

// An installed package that no longer fits, and where it came from.
struct BrokenPackage {
  audit::UnfitPackage unfit;
  std::string source;     // As a SOURCE; "" if that is not known.
  std::string obstacle;   // Then, what to do instead.
  bool labelled = false;  // Whether `source` stands for a labelled wheel of that release.
};

std::vector<BrokenPackage> FindBrokenPackages(const Context& context);

// Builds each again as it was asked for, or takes a ready wheel that fits for one that came from an
// index, and installs them. What the context's options give beats what was recorded.
std::vector<PackageOutcome> Rebuild(const Context& context,
                                    const std::vector<BrokenPackage>& packages);

}  // namespace kiln::project::environment
