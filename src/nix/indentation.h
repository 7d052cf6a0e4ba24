#pragma once

#include <vector>

#include "nix/scanner.h"

namespace kiln::nix {

// Part of a string: text, or else an interpolation.
struct StringPart {
  StringText text;
  Expr* interpolation = nullptr;
};

// For '' strings: removes the spaces that all lines but blank ones start with, and a last line
// that holds only spaces.
void StripIndentation(std::vector<StringPart>& parts);

}  // namespace kiln::nix
