#pragma once

#include <vector>

#include "prune/outline.h"

namespace kiln::prune {

// Whether a declaration puts code or data into the object even if nothing refers to it.
bool EmitsUnasked(const Decl& decl);

// Instantiating a kernel template compiles a kernel, and instantiating a template's static variable
// may run its initialiser at load. Both happen as soon as a function mentions them, even one that
// is never called. This finds, by DeclId, the declarations from which that can be reached, through
// any chain of names.
std::vector<bool> FindEffects(const Outline& outline);

}  // namespace kiln::prune
