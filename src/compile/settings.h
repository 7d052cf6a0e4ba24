#pragma once

#include "kernels/choice.h"

namespace kiln::compile {

struct CompileSettings {
  bool prune = true;
  bool verify = false;  // Also build unpruned, and fail where the two differ.
  kernels::KernelChoice kernels;
};

}  // namespace kiln::compile
