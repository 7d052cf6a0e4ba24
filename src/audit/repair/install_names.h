#pragma once

#include <map>
#include <string>
#include <string_view>

#include "audit/subject.h"
#include "base/environment.h"

// The repair of Mach-O files, through LLVM's install_name_tool, which also signs them again ad hoc.
namespace kiln::audit {

struct MachOEdit {
  std::string install_name;                    // Empty: as it is.
  std::map<std::string, std::string> renames;  // Of needed libraries.
  Strings removed_rpaths;

  bool empty() const { return install_name.empty() && renames.empty() && removed_rpaths.empty(); }
};

// What a library that was linked by its place on the builder's machine is called on any Mac: the
// system's own C++ library, or a name to be looked for in the run path.
std::string PortableInstallName(std::string_view name);

// Takes the builder's paths out of `file`, and says so in `changes`. A library that is neither in
// `subject` nor Torch's nor the system's keeps its path, for the audit to report.
MachOEdit PlanMachOEdit(const Subject& subject, const NativeFile& file, Strings& changes);

// Writes `file`, edited, to `copy`, and reads that back. Throws Error.
void WriteEdited(const NativeFile& file, const MachOEdit& edit, const fs::path& copy,
                 const Environment& env);

}  // namespace kiln::audit
