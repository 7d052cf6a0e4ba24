#pragma once

#include <optional>
#include <string_view>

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

}  // namespace kiln::kernels
