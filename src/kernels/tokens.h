#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "prune/lexer.h"

// The pruner's tokens, for the questions that are asked of them here.
namespace kiln::kernels {

using prune::Index;
using prune::Tokens;

std::optional<Tokens> TokenizeAll(std::string_view text);

// Whether the token is spelled so. The pruner gives one symbol to several keywords.
bool IsWord(const Tokens& tokens, Index index, std::string_view word);
// Whether `__attribute__((name))` starts here, which is what `__global__` and its kin expand to.
bool IsAttribute(const Tokens& tokens, Index index, std::string_view name);

// A function or a class at namespace scope, which is where kernels are defined.
struct Definition {
  Index open = 0;  // Its brace.
  Index name = 0;  // Of a kernel.
  bool is_kernel = false;
  bool is_template = false;
  // A kernel that is no template but takes a `Kernel<...>::Params`, as generators write them.
  bool wraps_template = false;
};

std::vector<Definition> FindDefinitions(const Tokens& tokens);

}  // namespace kiln::kernels
