#pragma once

#include <vector>

#include "nix/evaluator.h"

namespace kiln::nix {

// The outermost scope: `builtins`, `true`, `map`, `__head` and so on.
Attrs MakeGlobals(Evaluator& evaluator);

// The members of `builtins`, by subject.
std::vector<Builtin> ListBuiltins();
std::vector<Builtin> SetBuiltins();
std::vector<Builtin> StringBuiltins();
std::vector<Builtin> FileBuiltins();

}  // namespace kiln::nix
