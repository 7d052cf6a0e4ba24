#include "toolchain/backend.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"

namespace kiln::toolchain {

const std::vector<BackendInfo>& Backends() {
  static const std::vector<BackendInfo> table = {
      {.name = "cann"},
      {.name = "cpu", .buildable = Backend::kCpu, .kernel_defines = {"-DCPU_KERNEL"}},
      {.name = "cuda",
       .buildable = Backend::kCuda,
       .torch_version = &Torch::cuda,
       .root_variable = "CUDA_HOME",
       .arch_variable = "TORCH_CUDA_ARCH_LIST",
       .arch_example = "8.0;9.0",
       .kernel_defines = {"-DCUDA_KERNEL", "-DUSE_CUDA=1"}},
      {.name = "metal", .kernel_defines = {"-DMETAL_KERNEL"}},
      {.name = "neuron"},
      {.name = "rocm",
       .buildable = Backend::kRocm,
       .torch_version = &Torch::hip,
       .root_variable = "ROCM_PATH",
       .arch_variable = "PYTORCH_ROCM_ARCH",
       .arch_example = "gfx90a;gfx942",
       .kernel_defines = {"-DROCM_KERNEL", "-DUSE_ROCM=1", "-D__HIP_PLATFORM_AMD__=1"}},
      {.name = "tpu"},
      {.name = "xpu",
       .torch_version = &Torch::xpu,
       .kernel_defines = {"-DXPU_KERNEL", "-DUSE_XPU"}},
  };
  return table;
}

Strings BackendNames() {
  Strings names;
  for (const BackendInfo& row : Backends()) names.emplace_back(row.name);
  return names;
}

const BackendInfo* FindBackend(std::string_view name) {
  const auto row = std::ranges::find(Backends(), name, &BackendInfo::name);
  return row == Backends().end() ? nullptr : &*row;
}

const BackendInfo& InfoOf(Backend backend) {
  return *std::ranges::find(Backends(), std::optional(backend), &BackendInfo::buildable);
}

std::string_view BackendName(Backend backend) { return InfoOf(backend).name; }

Backend ParseBackend(std::string_view name) {
  Strings choices;
  for (const BackendInfo& row : Backends()) {
    if (!row.buildable) continue;
    if (row.name == ToLower(name)) return *row.buildable;
    choices.emplace_back(row.name);
  }
  throw InputError(fmt::format("--backend: cannot build for '{}'", name),
                   "choose from " + Join(choices, ", "));
}

Backend DefaultBackend(const Python& python) {
  for (const BackendInfo& row : Backends()) {
    if (!python.torch || !row.buildable || row.torch_version == nullptr) continue;
    if (!((*python.torch).*row.torch_version).empty()) return *row.buildable;
  }
  return Backend::kCpu;
}

}  // namespace kiln::toolchain
