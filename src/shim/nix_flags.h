#pragma once

#include "base/environment.h"
#include "base/text.h"

namespace kiln::shim {

// Where this variable is set, the shims do the work of nixpkgs' compiler wrapper too.
constexpr const char* kNixFlagsSwitch = "TORCHKILN_SHIM_NIX_FLAGS";
// Lists the kinds of hardening that are on, by nixpkgs' names: "fortify relro ...".
constexpr const char* kHardeningVariable = "NIX_HARDENING_ENABLE";

// `argv` with the hardening flags in front, so that its own win, and with NIX_CFLAGS_COMPILE behind
// and, if it links, NIX_CFLAGS_LINK and NIX_LDFLAGS. They are read for each call, since a recipe's
// scripts change them as they go.
Strings WithNixFlags(Strings argv, const Environment& env);

}  // namespace kiln::shim
