#pragma once

#include "compile/drivers/guarded_source.h"

// The front half of `--kernels on-demand` for one source. It takes the place of nvcc's runs of
// cicc:
//
//   device text -> guard -> cicc, with no instance wanted -+-> the stub, with the kernels held back
//   the other architectures' -> guard ---------------------+-> the unit
//   host text -> guard                                     +-> for each architecture, the PTX of
//                                                              the other kernels and those listed
//
// cicc runs for the other architectures only if there are such kernels.
namespace kiln::compile {

// `texts` are the outputs of the plan's preprocesses.
Task<Substitutes> DeferKernels(Job& job, const NvccPlan& plan, const engine::Files& texts,
                               Pruning pruning);

}  // namespace kiln::compile
