#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "base/files.h"
#include "toolchain/python.h"

namespace kiln::audit {

// The GPUs that kernels must launch on.
struct GpuTargets {
  toolchain::CudaArchs nvidia;
  Strings amd;
  bool requested = false;     // By the user, rather than found on this machine.
  toolchain::Version driver;  // The CUDA version of the driver here; empty if there is none.

  // A list of NVIDIA and AMD targets. Throws InputError, which names `origin`.
  static GpuTargets Parse(std::string_view list, std::string_view origin);
};

// Limits asked for, besides those that a wheel's tags or a variant's name claim. Empty: none.
struct Policy {
  toolchain::Version manylinux;  // 2.28
  toolchain::Version python_abi;
  toolchain::Version torch_abi;
  toolchain::Version macos;
};

struct AuditOptions {
  std::optional<toolchain::Python> python;
  Environment env;
  GpuTargets gpus;
  Policy policy;
  bool check_loading = true;

  // After a build, a claim that does not hold is no reason to throw away an output that works.
  bool after_build = false;
  std::vector<fs::path> build_folders;

  fs::path SitePackages() const { return python ? python->site_packages : "/site-packages"; }
};

}  // namespace kiln::audit
