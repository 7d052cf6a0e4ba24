#pragma once

#include "compile/cache/path_map.h"
#include "prune/prune.h"

namespace kiln::compile {

// Tells the pruner which files belong to libraries that it knows, given the preprocessor's search
// path. A library whose headers are part of the project being built is the user's code.
prune::ZoneOfFile Zones(const PathMap& map, const Strings& search_folders);

}  // namespace kiln::compile
