#pragma once

#include <string>

#include "compile/cache/path_map.h"
#include "compile/command/invocation.h"

namespace kiln::compile {

// Names the source's anonymous namespaces and internal variables. nvcc would derive it from the
// absolute path of the source, or at random. Ours is the same in every checkout, and differs among
// the objects of one project.
std::string ModuleId(const Request& request, const Invocation& invocation, const PathMap& map);

}  // namespace kiln::compile
