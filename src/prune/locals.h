#pragma once

#include <vector>

#include "prune/outline.h"

namespace kiln::prune {

// The parameters and local variables of one declaration, as far as they are beyond doubt. Torch's
// code calls them `tensor` and `stack`, and each would otherwise keep a function of that name.
class Locals {
 public:
  Locals(const Outline& outline, const Decl& decl)
      : outline_(outline), tokens_(outline.tokens), decl_(decl) {}

  // Whether the name at `at`, inside the bracket at `open`, is being declared. It is then noted.
  bool Declare(Index at, Index open);
  bool Hide(Index at) const;
  // Whether the name at `at` may be declared as a function in a block, and so mean one outside.
  bool MayDeclareFunction(Index at) const;

 private:
  struct Local {
    Symbol name;
    Index begin;
    Index end;
  };

  bool FollowsTypeInBlock(Index at) const;

  const Outline& outline_;
  const Tokens& tokens_;
  const Decl& decl_;
  std::vector<Local> locals_;
};

}  // namespace kiln::prune
