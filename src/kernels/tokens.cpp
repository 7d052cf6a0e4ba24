#include "kernels/tokens.h"

#include <cctype>

namespace kiln::kernels {
namespace {

// Braces in a declaration's head, as in `enable_if_t<T{}>`.
bool IsPartOfHead(const Tokens& tokens, Index brace) {
  const prune::Symbol next = tokens[tokens.After(brace)];
  return next == '{' || next == '>' || next == ',' || next == '(' || next == '.' ||
         next == prune::kAndAnd || next == prune::kOrOr;
}

bool NamesMemberOfInstance(const Tokens& tokens, Index parenthesis) {
  for (Index at = parenthesis; at < tokens.After(parenthesis); ++at) {
    if (tokens[at] == '>' && tokens[at + 1] == prune::kScope) return true;
  }
  return false;
}

}  // namespace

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

std::vector<Definition> FindDefinitions(const Tokens& tokens) {
  std::vector<Definition> definitions;
  Definition head;
  bool opens_scope = false;
  for (Index at = 1; at < tokens.end;) {
    const prune::Symbol symbol = tokens[at], next = tokens[at + 1];
    if (symbol == prune::kRequires && next == prune::kRequires) {
      at = tokens.After(tokens[at + 2] == '(' ? tokens.After(at + 2) : at + 2);
      continue;
    }
    head.is_kernel |= IsAttribute(tokens, at, "global");
    head.is_template |= symbol == prune::kTemplate && next == '<' && tokens[at + 2] != '>';
    if (head.is_kernel && head.name == 0 && prune::IsName(symbol) && next == '(') head.name = at;
    opens_scope |=
        symbol == prune::kNamespace || (symbol == prune::kExtern && tokens[at + 2] == '{');
    const bool enters = symbol == '{' && opens_scope;
    const bool defines = symbol == '{' && !enters && !IsPartOfHead(tokens, at);
    head.open = at;
    head.wraps_template = defines && head.name != 0 && !head.is_template &&
                          NamesMemberOfInstance(tokens, head.name + 1);
    if (defines) definitions.push_back(head);
    if (defines || enters || symbol == ';' || symbol == '}') {
      head = {};
      opens_scope = false;
    }
    at = enters ? at + 1 : tokens.After(at);
  }
  return definitions;
}

}  // namespace kiln::kernels
