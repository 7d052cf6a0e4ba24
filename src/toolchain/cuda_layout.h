#pragma once

#include "toolchain/cuda.h"

namespace kiln::toolchain {

// Sets `root` and `linked` for a toolkit whose `installed` and `version` are known. One that lacks
// the usual layout, or the library headers that Torch's own include, gets a folder of links in the
// store, which NVIDIA's wheels in the environment complete.
void PresentAsOrdinary(store::Store& store, const Python& python, CudaToolkit& cuda);

}  // namespace kiln::toolchain
