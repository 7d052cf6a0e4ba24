#pragma once

#include <string>
#include <string_view>

#include "toolchain/python.h"

namespace kiln::audit {

// The name of a Hub variant, in either of its two spellings:
//   torch211-cxx11-cu130-x86_64-linux
//   torch-2.11-cuda-13.0-cpython-3.9-abi3-x86_64-linux     since kernels 0.19
// A part that the name does not give is empty.
struct VariantName {
  std::string framework;  // "torch", "tvm-ffi", "mlx", "sdk"; empty if it is no variant's name.
  toolchain::Version torch;
  toolchain::Version stable_abi;
  std::string string_abi;  // "cxx11", "cxx98"
  std::string backend;     // "cuda", "cpu", "universal"
  toolchain::Version backend_version;
  toolchain::Version python;  // The oldest.
  std::string python_abi;     // "abi3", "abi3t"
  std::string machine;
  std::string system;  // "linux"

  static VariantName Parse(std::string_view name);
};

// Why the Hub's loader would pass over a variant of this name here; "" if it would not.
std::string WhyVariantDoesNotFit(const std::string& text, const toolchain::Python& python);

}  // namespace kiln::audit
