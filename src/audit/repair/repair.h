#pragma once

#include "audit/audit.h"
#include "audit/repair/repair_plan.h"

namespace kiln::audit {

struct RepairResult {
  fs::path output;  // The mended copy.
  Strings changes;
  Report report;  // Of the copy.
};

// Writes a mended copy of a wheel, a library, a variant or another folder, and audits it. The
// original is never changed. Throws InputError, or Error if a file cannot be patched soundly.
RepairResult Repair(const fs::path& path, const RepairOptions& repair, const AuditOptions& options);

}  // namespace kiln::audit
