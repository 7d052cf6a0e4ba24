#pragma once

#include <optional>
#include <string>
#include <vector>

#include "toolchain/cuda.h"

// pip and conda install a toolkit as a dozen packages, and let each be of another release.
// nvcc 13.2 over the headers of 13.0 fails in CCCL; a newer nvvm than ptxas writes PTX that nothing
// reads.
namespace kiln::toolchain {

// The release of its runtime's headers; empty if they are missing.
Version HeaderRelease(const CudaToolkit& cuda);

// Where its headers and libraries are: its root, then NVIDIA's wheels in the environment, such as
// the cuDNN and NCCL that Torch loads.
std::vector<fs::path> CudaPrefixes(const CudaToolkit& cuda, const Python& python);

struct MixedParts {
  std::string message;
  std::string hint;  // The packages to pin, to the release of the runtime that Torch loads.
};

// Reads files only. nullopt if the parts agree, or if the headers are missing.
std::optional<MixedParts> FindMixedParts(const CudaToolkit& cuda);

}  // namespace kiln::toolchain
