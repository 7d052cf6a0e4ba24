#pragma once

#include "prune/decl.h"

namespace kiln::prune {

// `Register r(Half);` declares a function if Half is a type, and a variable, whose constructor runs
// at load, if it is an enumerator. Torch has both under that name.
enum class Parentheses { kParameters, kInitialiser, kUnknown };

// Of a declaration in a namespace that ends with the brackets at `decl.parameters`.
Parentheses ClassifyParentheses(const Tokens& tokens, const Syntax& syntax, const Decl& decl);

}  // namespace kiln::prune
