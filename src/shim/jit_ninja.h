#pragma once

#include "base/process.h"

// The JIT builders of Torch, FlashInfer and TVM-FFI each write a build.ninja that starts with
//
//   cxx = c++
//   nvcc = /usr/local/cuda/bin/nvcc
//
// and run ninja on it. A shim for ninja builds from a copy that has torchkiln before those
// compilers. That alone would lose the module for the next plain process, since ninja builds again
// whatever another command has made. So the build is entered in ninja's log under the commands
// that a plain process would give, and those are what build.ninja holds afterwards.
namespace kiln::shim {

// What `ninja ARGUMENTS` would do. Any other kind of build is left to ninja as it is.
ProcessResult RunAsNinja(const Strings& arguments);

}  // namespace kiln::shim
