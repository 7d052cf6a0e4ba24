#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/error.h"
#include "compile/on_demand/modules.h"
#include "kernels/choice.h"

namespace kiln::compile {

struct WarmPlan {
  std::vector<int> gpus;                       // 90 for 9.0.
  std::optional<kernels::KernelNames> listed;  // Absent: all.
  // Asked only for a unit with kernels that the store lacks.
  std::function<toolchain::DeviceCompiler(const kernels::Unit&)> compiler_for;
};

struct Warmed {
  kernels::KernelNames waiting;  // Those that the store still lacks, for some source or GPU.
  std::vector<Error> failures;
  std::vector<Error> uncovered;  // Sources that were not built for one of the GPUs.
};

// Compiles waiting kernels into the store. One that does not compile keeps no other from it.
Warmed WarmKernels(engine::Engine& engine, const std::vector<kernels::Unit>& units,
                   const WarmPlan& plan);

}  // namespace kiln::compile
