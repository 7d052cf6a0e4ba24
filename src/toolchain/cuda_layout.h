#pragma once

#include <vector>

#include "toolchain/python.h"

namespace kiln::toolchain {

struct CudaLayout {
  fs::path root;
  std::vector<fs::path> linked;  // See CudaToolkit.
};

// A toolkit that lacks the usual layout, or the library headers that Torch's own include, gets a
// folder of links in the store, which NVIDIA's wheels in the environment complete.
CudaLayout PresentAsOrdinary(store::Store& store, const Python& python, const fs::path& installed,
                             int cuda_major);

}  // namespace kiln::toolchain
