#pragma once

#include <string>
#include <vector>

#include "audit/audit.h"
#include "audit/distributions.h"

// Whether a built package suits an environment's Python, Torch and GPUs: that is, whether the audit
// finds a fault that building it again would mend. `options.python` must be set.
namespace kiln::audit {

// Each gives the cause, or "". A package that does not use Torch's libraries is left to its tags,
// unless `any_gpu_code` holds its kernels to the GPUs too.
std::string WhyWheelDoesNotFit(const fs::path& wheel, const AuditOptions& options,
                               bool any_gpu_code);
std::string WhyInstalledDoesNotFit(const Distribution& installed, const AuditOptions& options);

// Those on the interpreter's path. Of two with one name, the one that Python finds.
std::vector<Distribution> InstalledPackages(const toolchain::Python& python);

struct UnfitPackage {
  Distribution distribution;
  std::string reason;
};

std::vector<UnfitPackage> FindUnfitPackages(const AuditOptions& options);

}  // namespace kiln::audit
