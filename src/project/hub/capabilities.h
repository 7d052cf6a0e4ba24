#pragma once

#include "toolchain/arch.h"

namespace kiln::project::hub {

// What to build for a section that lists `offered`, so that it runs on as many `targets` as it can.
// An `a` or `f` entry is taken if its number is a target. Every other target gets the highest plain
// entry not above it that shares its major version or has PTX. An entry that is not among
// `buildable` gives way to the target itself.
toolchain::CudaArchs MatchCapabilities(const toolchain::CudaArchs& offered,
                                       const toolchain::CudaArchs& targets,
                                       const toolchain::CudaArchs& buildable);

// Whether code built for `archs` launches on a GPU of that capability.
bool RunsOn(const toolchain::CudaArchs& archs, int gpu);

}  // namespace kiln::project::hub
