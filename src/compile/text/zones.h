#pragma once

#include "compile/cache/path_map.h"
#include "prune/prune.h"

namespace kiln::compile {

// Tells the pruner which files belong to libraries that it knows, given the preprocessor's search
// path. A library whose headers are part of the project being built is the user's code.
prune::ZoneOfFile Zones(const PathMap& map, const Strings& search_folders);

// The same, with the project's headers as one more library. Its sources stay the user's code, also
// where one includes another.
prune::ZoneOfFile WithOwnHeaders(prune::ZoneOfFile zones, const fs::path& source);

}  // namespace kiln::compile
