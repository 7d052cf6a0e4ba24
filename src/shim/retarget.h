#pragma once

#include "base/text.h"
#include "toolchain/arch.h"

namespace kiln::shim {

struct Retargeted {
  Strings argv;
  toolchain::CudaArchs named;  // By the call as it came.
  toolchain::CudaArchs built;  // By `argv`.
};

// An nvcc call with `wanted` in place of the targets that it names.
//
// A target such as sm_90a is never a mere choice of GPU: the source uses instructions that only it
// has. So such targets stay, and stand in for the plain target of their number; a call that names
// no others is left alone. So is one that can have a single target only, such as -ptx.
Retargeted Retarget(const Strings& argv, const toolchain::CudaArchs& wanted);

}  // namespace kiln::shim
