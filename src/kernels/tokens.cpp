#include "kernels/tokens.h"

#include <cctype>

namespace kiln::kernels {

std::optional<Tokens> TokenizeAll(std::string_view text) {
  return prune::Tokenize(text, [](std::string_view) { return prune::Zone::kKept; });
}

bool IsWord(const Tokens& tokens, Index index, std::string_view word) {
  const std::string_view rest = tokens.text.substr(tokens.list[index].offset);
  if (!rest.starts_with(word)) return false;
  const unsigned char next = rest.size() > word.size() ? rest[word.size()] : ' ';
  return std::isalnum(next) == 0 && next != '_';
}

bool IsAttribute(const Tokens& tokens, Index index, std::string_view name) {
  return tokens[index] == prune::kAttribute && tokens[index + 1] == '(' &&
         tokens[index + 2] == '(' && IsWord(tokens, index + 3, name);
}

}  // namespace kiln::kernels
