#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "store/store.h"
#include "toolchain/arch.h"
#include "toolchain/version.h"

namespace kiln::toolchain {

struct Gpu {
  std::string name;  // "NVIDIA H100 80GB HBM3"
  CudaArch arch;
};

struct NvidiaDriver {
  Version cuda;           // The newest CUDA that it supports.
  std::vector<Gpu> gpus;  // Those that CUDA_VISIBLE_DEVICES leaves visible.
};

// nullopt where libcuda.so.1 does not load. The driver is asked in another process, since starting
// it costs up to a second, and the answer is kept until the machine restarts.
std::optional<NvidiaDriver> FindNvidiaDriver(store::Store& store, const fs::path& python,
                                             const Environment& env);

// The `gfx` targets of the AMD GPUs that the kernel lists.
Strings FindAmdGpus();

}  // namespace kiln::toolchain
