#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/unit.h"

// cicc writes a stub, in C++, that launches each kernel and registers it with CUDA.
namespace kiln::kernels {

// The stub with the unit's kernels handed to the run-time library (runtime/loader.h) instead of
// CUDA, and with an empty kUnitSection. Nothing if it does not look as expected.
std::optional<std::string> HoldBackKernels(std::string_view stub, const Unit& unit);

// The stub for a source whose fat binary is followed by one for each of `parts`, which name their
// kernels. Nothing if it does not look as expected.
std::optional<std::string> RegisterInParts(std::string_view stub,
                                           const std::vector<Strings>& parts);

}  // namespace kiln::kernels
