#pragma once

#include <string_view>

#include "base/text.h"
#include "compile/safety/guards.h"

namespace kiln::compile {

// What --verify holds against a pruned object, as sentences: other GPU code, other strong symbols,
// other static initialisers, or a new undefined symbol that the target does not define. Weak and
// local symbols may differ, since inlining does.
Strings CompareObjects(std::string_view pruned, std::string_view plain,
                       const SymbolTest& target_defines);

}  // namespace kiln::compile
