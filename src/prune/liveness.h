#pragma once

#include <cstdint>
#include <vector>

#include "prune/outline.h"

namespace kiln::prune {

enum class Fate : std::uint8_t {
  kDropped,
  kBodiless,  // A function that becomes a declaration.
  kTrapped,   // A function that has to stay a definition, with kDroppedBodyTrap for a body.
  kKept,      // For a class or a block, what is inside has fates of its own.
};

// Works out, by DeclId, what the kept code can reach.
std::vector<Fate> DecideFates(const Outline& outline, const PruneOptions& options);

}  // namespace kiln::prune
