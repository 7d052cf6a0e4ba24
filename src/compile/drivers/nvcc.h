#pragma once

#include <string>

#include "compile/job.h"

namespace kiln::compile {

// Names the source's anonymous namespaces and internal variables. nvcc would derive it from the
// absolute path of the source, or at random. Ours is the same in every checkout, and differs among
// the objects of one project.
std::string ModuleId(const Request& request, const Invocation& invocation, const PathMap& map);

// Compiles one source by running nvcc's stages, each as soon as its inputs exist.
Task<Built> CompileCuda(Job& job);

}  // namespace kiln::compile
