#pragma once

#include <map>
#include <optional>
#include <string>

#include "audit/audit.h"
#include "audit/native_file.h"

namespace kiln::audit {

struct ElfEdit {
  std::string soname;                          // Empty: as it is.
  std::map<std::string, std::string> renames;  // Of needed libraries.
  std::optional<Strings> search_path;          // Absent: as it is. Empty: removed.
  bool clear_executable_stack = false;         // One bit, which needs no patchelf.

  bool empty() const {
    return soname.empty() && renames.empty() && !search_path && !clear_executable_stack;
  }
};

// Writes `file`, edited by patchelf, to `copy`. The copy is then read back, and an Error is thrown
// unless it has exactly these changes and the same symbols.
void WritePatched(const NativeFile& file, const ElfEdit& edit, const fs::path& copy,
                  const AuditOptions& options);

}  // namespace kiln::audit
