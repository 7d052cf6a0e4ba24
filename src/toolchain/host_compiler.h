#pragma once

#include <string>

#include "toolchain/cuda.h"

namespace kiln::toolchain {

struct HostCompiler {
  fs::path cxx;  // Absolute.
  fs::path cc;   // $CC, or the C compiler that goes with `cxx`; empty if there is none.
  bool clang = false;
  Version version;

  std::string Text() const;  // "g++ 12.2.0"
};

// $CXX if set, else g++, c++ or clang++ on PATH. With `cuda`, one that its nvcc accepts: another
// installed version takes the place of a default that is too new. Cached. Throws InputError.
HostCompiler FindHostCompiler(store::Store& store, const Environment& env,
                              const CudaToolkit* cuda = nullptr);

}  // namespace kiln::toolchain
