#pragma once

#include <cstdint>
#include <vector>

#include "prune/outline.h"

namespace kiln::prune {

// Whether a declaration puts code or data into the object even if nothing refers to it.
bool EmitsUnasked(const Decl& decl);

// Instantiating a kernel template compiles a kernel, and instantiating a template's static variable
// may run its initialiser at load. Both happen as soon as a declaration mentions them, even one
// that is never used: `struct Op : Registered<Op> {};`.
enum class Effect : std::uint8_t {
  kNone,
  // GPU code, but only through argument-dependent lookup. Thrust dispatches that way, by such
  // common names that this holds for nearly all of it, thrust::complex included. Another library is
  // therefore taken to reach the effect only by calling such a function, not by naming such a
  // class.
  kGpuCodeByArguments,
  kGpuCode,  // A kernel or a __device__ variable.
  kRegistration,
};

// By DeclId, what each declaration can reach through any chain of names.
std::vector<Effect> FindEffects(const Outline& outline);

}  // namespace kiln::prune
