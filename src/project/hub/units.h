#pragma once

#include <vector>

#include "project/hub/sources.h"
#include "project/hub/target.h"

namespace kiln::project::hub {

enum class Language { kC, kCxx, kGpu, kMetal };  // kGpu: CUDA or HIP, by the backend.

// A file to compile, once, with what all the sections that list it ask for.
struct Unit {
  fs::path source;  // From the project's root.
  Language language = Language::kCxx;
  bool binding = false;
  Strings includes;
  Strings flags;
  toolchain::CudaArchs cuda_archs;
  Strings rocm_archs;
};

struct Units {
  std::vector<Unit> units;
  Strings depends;        // Other than Torch.
  Strings built_archs;    // Of any unit, sorted as strings.
  Strings covered_archs;  // The chosen architectures on which all of them run.
};

// Throws InputError for a listed file that is missing, and if no section runs on any of the chosen
// architectures. Tells of each architecture or section that is left out.
Units CollectUnits(const Project& project, const Target& target);

}  // namespace kiln::project::hub
