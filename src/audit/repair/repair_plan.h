#pragma once

#include <map>
#include <set>
#include <string>

#include "audit/loader.h"
#include "audit/repair/install_names.h"
#include "audit/repair/patchelf.h"

namespace kiln::audit {

struct RepairOptions {
  fs::path output;             // The folder for the copy; absolute.
  bool strip_runpath = false;  // Leave finding Torch and CUDA to `import torch`, in wheels too.
  Strings excluded;            // Libraries not to bundle, by the name they are needed under.
};

// How a subject's native files must change. Names are those in the subject.
struct RepairPlan {
  struct Rewrite {
    const NativeFile* source = nullptr;  // A member, or a library that `loader` opened.
    ElfEdit edit;
    MachOEdit macho_edit;  // In its place, for that format.
  };

  std::map<std::string, Rewrite> rewrites;
  std::set<std::string> removals;
  Strings changes;  // The same in words.
};

RepairPlan PlanRepair(const Subject& subject, Loader& loader, const RepairOptions& options);

}  // namespace kiln::audit
