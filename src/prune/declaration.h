#pragma once

#include "prune/decl.h"

namespace kiln::prune {

// Reads the declaration at `decl.begin`, which is not a namespace, and fills in its kind, its flags
// and its positions. It does not look into a class's body. What it cannot follow is kOpaque, and
// ends no earlier than the real declaration does.
void ReadDeclaration(const Tokens& tokens, Syntax& syntax, Symbol class_name, Decl& decl);

}  // namespace kiln::prune
