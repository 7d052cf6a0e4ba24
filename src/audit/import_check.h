#pragma once

#include <set>
#include <string>

#include "audit/output_check.h"
#include "audit/report.h"
#include "audit/subject.h"

namespace kiln::audit {

struct ImportResult {
  Findings findings;
  std::set<fs::path> loaded;  // The NativeFile::path of each that really did load.
};

// Imports `subject` in another process, as `check` says. `scratch` is an empty folder.
ImportResult CheckImport(const Subject& subject, const OutputCheck& check, const fs::path& scratch);

}  // namespace kiln::audit
