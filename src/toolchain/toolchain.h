#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "toolchain/backend.h"
#include "toolchain/cuda.h"
#include "toolchain/host_compiler.h"
#include "toolchain/python.h"
#include "toolchain/rocm.h"

namespace kiln::toolchain {

// What the user asked for. An empty field leaves the choice to the environment.
struct Selection {
  std::string python;          // --python
  std::string backend;         // --backend
  std::string archs;           // --arch
  std::string settings_archs;  // The settings file's, for either vendor.
  std::string settings_place;
  std::string retarget;     // --retarget
  bool links_torch = true;  // If not, the toolkit need not be the one that Torch was built with.
};

struct ArchRequest {
  std::string list;  // Empty if the choice is left to us.
  std::string origin;
};

bool MeansNative(std::string_view archs);
// The entries of one vendor, from a list that may hold those of both.
std::string ArchsFor(const std::string& list, Backend backend);
// --arch, else the backend's variable, else the settings file.
ArchRequest RequestedArchs(const Selection& selection, Backend backend, const Environment& env);

// Everything a build compiles with, checked to work together.
struct Toolchain {
  Python python;
  Backend backend = Backend::kCpu;
  HostCompiler host;
  std::optional<CudaToolkit> cuda;  // Set for that backend only.
  std::optional<RocmToolkit> rocm;
  CudaArchs cuda_archs;
  Strings rocm_archs;
  // Such as "--arch", "TORCH_CUDA_ARCH_LIST", "this machine's GPU" or "Torch".
  std::string archs_origin;
  bool archs_requested = false;  // By the user, rather than by default.

  Strings Archs() const;         // Of the backend, as text.
  std::string Describe() const;  // "Torch 2.11.0+cu130, Python 3.11.7, CUDA 13.0.88, g++ 12.2.0"
  // Sets what build scripts read to find these tools: CUDA_HOME, TORCH_CUDA_ARCH_LIST, ROCM_PATH,
  // PYTORCH_ROCM_ARCH, CXX, CC, and the toolkit's bin/ on PATH.
  void Export(Environment& env) const;
};

// Finds and checks all of it before anything compiles. Torch may be absent. Says on stderr what it
// chose by default and warns of minor skew; throws InputError, with the fix, for a mismatch.
Toolchain Discover(store::Store& store, const Selection& selection, const Environment& env);

}  // namespace kiln::toolchain
