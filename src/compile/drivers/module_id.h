#pragma once

#include <string>

#include "compile/job.h"

// A module id names a source's anonymous namespaces and internal variables, so two objects with one
// id share them when they are linked together. nvcc derives it from the source's absolute path.
// Ours is the same in every checkout.
namespace kiln::compile {

// Tells apart the objects of one project.
std::string PlaceOfModule(const Request& request, const Invocation& invocation, const PathMap& map);

// Also those of two projects, such as m1/kernel.cu and m2/kernel.cu, which look like two checkouts
// of one. Objects that can be linked together define different names, so it depends on the source's
// declarations, though not on their bodies: an edit there must not repeat every stage. Call it once
// the host pass has been preprocessed.
std::string ModuleId(const Job& job);

}  // namespace kiln::compile
