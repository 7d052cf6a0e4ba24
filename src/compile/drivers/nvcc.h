#pragma once

#include "compile/job.h"

namespace kiln::compile {

// Compiles one source by running nvcc's stages, each as soon as its inputs exist.
Task<Built> CompileCuda(Job& job);

}  // namespace kiln::compile
