#pragma once

#include <cstdint>
#include <vector>

#include "base/text.h"
#include "prune/outline.h"

namespace kiln::prune {

enum class Fate : std::uint8_t {
  kDropped,
  kHollowed,  // A function that stays without its body.
  kKept,      // For a class or a block, what is inside has fates of its own.
};

// Works out, by DeclId, what the kept code can reach. `variables` are roots too, and sorted.
std::vector<Fate> DecideFates(const Outline& outline, Pass pass, const Strings& variables);

}  // namespace kiln::prune
