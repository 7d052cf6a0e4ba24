#pragma once

#include <string_view>

#include "binary/fatbin.h"
#include "toolchain/arch.h"
#include "toolchain/version.h"

// Which GPU runs which code.
namespace kiln::audit {

// Machine code runs on its own major version from its own minor version up. PTX runs on everything
// from its own capability up, once the driver has compiled it. An `a` target of either kind runs
// only on that very GPU, and an `f` target only within its major version. `gpu` is 90 for 9.0.
bool RunsOn(const binary::FatbinEntry& entry, int gpu);
// The oldest CUDA version of a driver that compiles this PTX.
toolchain::Version DriverForPtx(const binary::FatbinEntry& entry);

// `code` as a bundle names it; `gpu` as "gfx90a" or "gfx90a:xnack-".
bool RunsOnAmd(std::string_view code, std::string_view gpu);

}  // namespace kiln::audit
