#pragma once

#include "audit/audit.h"

namespace kiln::audit {

struct RepairOptions {
  fs::path output;             // The folder for the copy; absolute.
  bool strip_runpath = false;  // Leave finding Torch and CUDA to `import torch`, in wheels too.
  Strings excluded;            // Libraries not to bundle, by the name they are needed under.
};

struct RepairResult {
  fs::path output;  // The mended copy.
  Strings changes;
  Report report;  // Of the copy.
};

// Writes a mended copy of a wheel, a library, a variant or another folder, and audits it. The
// original is never changed. Throws InputError, or Error if a file cannot be patched soundly.
RepairResult Repair(const fs::path& path, const RepairOptions& repair, const AuditOptions& options);

}  // namespace kiln::audit
