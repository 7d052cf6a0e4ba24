#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/audit_options.h"
#include "audit/report.h"
#include "base/environment.h"
#include "base/files.h"
#include "toolchain/gpu.h"
#include "toolchain/python.h"

namespace kiln::audit {

struct AbiPolicy;
struct Subject;

Policy ParsePolicy(const AbiPolicy& policy);  // Throws InputError.

// The driver and the GPUs of this machine.
GpuTargets FindGpus(store::Store& store, const toolchain::Python& python, const Environment& env);

// Audits a library, a wheel, a variant, a folder of variants, any other folder, or the environment
// of `options.python`. None of its code is run. Throws InputError if it cannot be read at all.
Report Audit(const fs::path& path, const AuditOptions& options);
// Also lists in `consulted` the other paths that the answer depends on.
Report Audit(const Subject& subject, const AuditOptions& options,
             std::vector<fs::path>* consulted = nullptr);

}  // namespace kiln::audit
