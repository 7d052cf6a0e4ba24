#pragma once

#include <string>
#include <utility>
#include <vector>

#include "audit/audit.h"
#include "store/store.h"

namespace kiln::audit {

struct Diagnosis {
  // What was found, in order: {"torch", "2.11.0+cu130, ..."}.
  std::vector<std::pair<std::string, std::string>> components;
  Findings findings;
};

// Checks Python, Torch, the driver, the CUDA or ROCm toolkit and the host compiler against one
// another, and the installed packages for files that they overwrote. `options.python` must be set.
Diagnosis DiagnoseMachine(store::Store& store, const AuditOptions& options);

// Imports `module` in another process, and explains a failure with the audit of its package.
Diagnosis DiagnoseModule(const std::string& module, const AuditOptions& options);

}  // namespace kiln::audit
