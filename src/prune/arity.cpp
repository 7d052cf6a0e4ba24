#include "prune/arity.h"

#include <algorithm>

namespace kiln::prune {
namespace {

constexpr int kMany = 30;  // This bit stands for all higher counts too.

Arities Between(int least, int most) {
  return ((2U << std::min(most, kMany)) - 1) & ~((1U << std::min(least, kMany)) - 1);
}

// Of the arguments or parameters in the parentheses at `open`.
Arities CountList(const Tokens& tokens, Index open) {
  const Index close = tokens.list[open].match;
  if (open + 1 == close) return Between(0, 0);
  int least = 1;
  int most = 1;
  int angles = 0;  // A comma between them may separate template arguments.
  bool has_default = false;
  for (Index at = open + 1; at < close; at = tokens.After(at)) {
    const Symbol symbol = tokens[at];
    if (symbol == kEllipsis) return Between(std::max(least - 1, 0), kMany);
    angles = std::max(0, angles + (symbol == '<') - (symbol == '>'));
    if (symbol == '=' && !has_default) --least;
    has_default = has_default || symbol == '=';
    most += symbol == ',';
    least += symbol == ',' && angles == 0 && !has_default;
  }
  return Between(least, most);
}

// For when we cannot tell which `>` belongs to the `<` at `at`.
bool MayCloseBeforeCall(const Tokens& tokens, Index at) {
  for (; tokens[at] != ';' && tokens[at] != ')' && tokens[at] != '}' && tokens[at] != kEnd;
       at = tokens.After(at)) {
    if (tokens[at] == '>' && tokens[at + 1] == '(') return true;
  }
  return false;
}

}  // namespace

Arities AritiesOfUse(const Outline& outline, Index at) {
  const Tokens& tokens = outline.tokens;
  const Symbol before = tokens[at - 1];
  if (tokens[at + 1] == '(') return CountList(tokens, at + 1);
  const Index after = tokens[at + 1] == '<' ? outline.syntax.SkipAngles(at + 1) : at + 1;
  if (tokens[after] == kScope) return 0;
  if (tokens[at + 1] == '<' && tokens[after] == '(') return CountList(tokens, after);
  if (tokens[at + 1] == '<' && MayCloseBeforeCall(tokens, at + 1)) return kAnyArity;
  if (tokens[at + 1] == ')' && tokens[at + 2] == '(') return kAnyArity;  // `(x.max)()`
  if (before == '.' || before == kArrow) return 0;
  Index start = at;
  while (tokens[start - 1] == kScope && IsName(tokens[start - 2])) start -= 2;
  const bool may_point_at_member =
      before == kScope && (tokens[start - 1] == '&' || tokens[start - 1] == kScope);
  return may_point_at_member ? kAnyArity : kAsValue;
}

Arities AritiesOfFunction(const Outline& outline, const Decl& decl, bool defaults_elsewhere) {
  const Tokens& tokens = outline.tokens;
  Arities arities = CountList(tokens, decl.parameters);
  if (tokens.IsSpelled(decl.parameters + 1, "void") && tokens[decl.parameters + 2] == ')')
    arities |= 1;
  return defaults_elsewhere ? arities | (arities - 1) : arities;
}

bool HasDefaultArguments(const Tokens& tokens, const Decl& decl) {
  for (Index at = decl.parameters + 1; at < tokens.list[decl.parameters].match;
       at = tokens.After(at)) {
    if (tokens[at] == '=') return true;
  }
  return false;
}

}  // namespace kiln::prune
