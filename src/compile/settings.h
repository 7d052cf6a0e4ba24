#pragma once

#include "kernels/choice.h"

namespace kiln::compile {

struct CompileSettings {
  bool prune = true;
  bool prune_own_headers = false;  // The project's count as a library's.
  bool verify = false;             // Also build unpruned, and fail where the two differ.
  kernels::KernelChoice kernels;
};

}  // namespace kiln::compile
