#pragma once

#include "toolchain/arch.h"

namespace kiln::project::hub {

// What to build for a section that lists `offered`, so that it runs on as many `targets` as it can.
// An `a` or `f` entry is taken if its number is a target. Every other target gets the highest
// plain or `f` entry that runs on it. An entry that is not among
// `buildable` gives way to the target itself.
toolchain::CudaArchs MatchCapabilities(const toolchain::CudaArchs& offered,
                                       const toolchain::CudaArchs& targets,
                                       const toolchain::CudaArchs& buildable);

}  // namespace kiln::project::hub
