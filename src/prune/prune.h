#pragma once

#include <string_view>

#include "prune/terms.h"

// Removes from preprocessed C++ the library declarations that the rest of it cannot reach.
// docs/pruning.md gives the rules and why each is safe.
namespace kiln::prune {

// Every token that stays keeps its file, line and column. Text whose brackets do not match, or
// whose namespaces we cannot follow, comes back unchanged.
Pruned Prune(std::string_view text, const ZoneOfFile& zone_of, const PruneOptions& options);

}  // namespace kiln::prune
