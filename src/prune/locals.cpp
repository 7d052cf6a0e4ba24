#include "prune/locals.h"

#include <algorithm>

namespace kiln::prune {
namespace {

bool EndsType(Symbol symbol) { return IsName(symbol) || symbol == kTypeWord || symbol == kAuto; }

bool QualifiesType(Symbol symbol) {
  return symbol == '*' || symbol == '&' || symbol == kAndAnd || symbol == kConst;
}

bool MayBeInType(Symbol symbol) {
  return EndsType(symbol) || QualifiesType(symbol) || symbol == kScope || symbol == '<' ||
         symbol == '>' || symbol == ',' || symbol == kLiteral || symbol == kTypename ||
         symbol == kQualifier || symbol == kStatic || symbol == kConstexpr;
}

}  // namespace

bool Locals::Declare(Index at, Index open) {
  const Symbol after = tokens_[at + 1];
  if (after != ',' && after != ')' && after != '=' && after != ';' && after != ':') return false;
  Index type = at - 1;
  while (QualifiesType(tokens_[type])) --type;
  if (open == decl_.parameters) {
    if (!EndsType(tokens_[type]) && tokens_[type] != '>') return false;
    if (!outline_.IsParameterName(decl_, at)) return false;
    locals_.push_back({tokens_[at], at, decl_.end});
    return true;
  }
  // `a * b` and `a > b` are expressions too.
  if (!EndsType(tokens_[at - 1]) && tokens_[type] != kAuto) return false;
  const Index close = tokens_.list[open].match;
  if (tokens_[open] == '(') {
    const bool opens_block =
        (tokens_[open - 1] == ']' || tokens_[open - 1] == kKeyword) && tokens_[close + 1] == '{';
    // In `for (auto items : items)` the range is looked up without the variable.
    locals_.push_back({tokens_[at], after == ':' ? close : at,
                       opens_block ? tokens_.list[close + 1].match : close});
  } else if ((after == '=' || after == ';') && FollowsTypeInBlock(at)) {
    locals_.push_back({tokens_[at], at, close});
  }
  return true;
}

// A call is left alone: a variable seldom is one, and a wrong guess would lose an overload.
bool Locals::Hide(Index at) const {
  const Symbol after = tokens_[at + 1];
  if (after == '(' || after == '{' || after == '<') return false;
  return std::ranges::any_of(locals_, [&](const Local& local) {
    return local.name == tokens_[at] && local.begin < at && at < local.end;
  });
}

bool Locals::MayDeclareFunction(Index at) const {
  const Symbol before = tokens_[at - 1];
  if (tokens_[at + 1] != '(') return false;
  if (EndsType(before)) return true;
  if (before == ')') return tokens_[tokens_.After(at + 1)] == ';';  // After decltype(...).
  return (QualifiesType(before) || before == '>') && FollowsTypeInBlock(at);
}

// False in `if (c) int x = 1;`, where x ends with its statement.
bool Locals::FollowsTypeInBlock(Index at) const {
  while (MayBeInType(tokens_[at - 1])) --at;
  return tokens_[at - 1] == '{' || tokens_[at - 1] == ';' || tokens_[at - 1] == '}';
}

}  // namespace kiln::prune
