#pragma once

#include <string_view>

#include "base/text.h"
#include "engine/content.h"

namespace kiln::compile {

// How the GPU code of two objects differs, as sentences that name the architecture and the kernel:
// "sm_90: the kernel f(int*) has other code". None if each architecture has the same kernels, with
// the same code, attributes and data. Code for link-time optimisation must be the same byte for
// byte.
Strings CompareGpuCode(std::string_view pruned, std::string_view whole);
// The same for AMD code objects, by target.
Strings CompareCodeObjects(const engine::Files& pruned, const engine::Files& whole);

}  // namespace kiln::compile
