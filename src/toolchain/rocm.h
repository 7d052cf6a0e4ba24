#pragma once

#include <optional>

#include "base/environment.h"
#include "store/store.h"
#include "toolchain/version.h"

namespace kiln::toolchain {

struct RocmToolkit {
  fs::path root;  // What ROCM_PATH should be.
  fs::path hipcc;
  Version version;  // Of HIP.
};

// Under $ROCM_PATH or $ROCM_HOME, else the hipcc on PATH, else /opt/rocm.
std::optional<RocmToolkit> FindRocm(const Environment& env);

}  // namespace kiln::toolchain
