#pragma once

#include <cstdint>

#include "prune/outline.h"

// Counts arguments and parameters, for calls.h.
namespace kiln::prune {

// A set of ways to use a function's name. Bit N stands for a call with N arguments.
using Arities = std::uint32_t;
inline constexpr Arities kAsValue = 1U << 31;  // `f` alone, which no non-static member can be.
inline constexpr Arities kAnyArity = ~Arities{0};

// How the name at `at` may be using a function.
Arities AritiesOfUse(const Outline& outline, Index at);

// The calls that it accepts. `defaults_elsewhere` says that another declaration may give it default
// arguments.
Arities AritiesOfFunction(const Outline& outline, const Decl& decl, bool defaults_elsewhere);

bool HasDefaultArguments(const Tokens& tokens, const Decl& decl);

}  // namespace kiln::prune
