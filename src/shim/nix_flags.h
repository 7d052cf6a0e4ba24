#pragma once

#include "base/environment.h"
#include "base/text.h"

namespace kiln::shim {

// Where this variable is set, the shims do the work of nixpkgs' compiler wrapper too.
constexpr const char* kNixFlagsSwitch = "TORCHKILN_SHIM_NIX_FLAGS";

// `argv` with NIX_CFLAGS_COMPILE added and, if it links, NIX_CFLAGS_LINK and NIX_LDFLAGS. They are
// read for each call, since a recipe's scripts change them as they go.
Strings WithNixFlags(Strings argv, const Environment& env);

}  // namespace kiln::shim
