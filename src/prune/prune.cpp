#include "prune/prune.h"

namespace kiln::prune {

Pruned Prune(std::string_view text, Pass /*pass*/, const ZoneOfFile& /*zone_of*/) {
  return {.text = std::string(text)};
}

}  // namespace kiln::prune
