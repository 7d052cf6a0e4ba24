#include "prune/syntax.h"

#include <algorithm>

namespace kiln::prune {
namespace {

bool EndsDeclaration(Symbol symbol) {
  return symbol == ';' || symbol == ')' || symbol == ']' || symbol == '}' || symbol == kEnd;
}

}  // namespace

Syntax::Syntax(const Tokens& tokens) : tokens_(tokens), kinds_(tokens.symbols.size()) {
  for (const char* builtin : {"__make_integer_seq", "__type_pack_element"}) {
    Learn(tokens.symbols.Find(builtin), kTemplateName);
  }
}

Index Syntax::SkipAttributes(Index at) const {
  for (;;) {
    if (tokens_[at] == kAttribute && tokens_[at + 1] == '(') {
      at = tokens_.After(at + 1);
    } else if (tokens_[at] == '[' && tokens_[at + 1] == '[') {
      at = tokens_.After(at);
    } else {
      return at;
    }
  }
}

bool Syntax::OpensArguments(Index less) const {
  const Symbol before = tokens_[less - 1];
  if (before == kTemplate || before == kCast) return true;
  return IsName(before) &&
         ((kinds_[before] & kTemplateName) != 0 || tokens_[less - 2] == kTemplate);
}

Index Syntax::SkipAngles(Index open) const {
  int depth = 1;
  for (Index at = open + 1; !EndsDeclaration(tokens_[at]); at = tokens_.After(at)) {
    // In `auto f() -> Tag<a < b> { ... } int g()` we have taken a comparison for arguments, and run
    // on into the next declaration. Inside an argument, only an operator can follow a brace.
    const bool is_word = tokens_[at] > kKeyword || tokens_[at] == kScope || tokens_[at] == '~';
    if (tokens_[at - 1] == '}' && (is_word || SkipAttributes(at) != at)) return 0;
    if (tokens_[at] == '<' && OpensArguments(at)) ++depth;
    if (tokens_[at] == '>' && --depth == 0) return at + 1;
  }
  return 0;
}

Index Syntax::SkipRequiresClause(Index at) const {
  QualifiedName name;
  do {
    ++at;
    if (tokens_[at] == kRequires) {
      at = tokens_[at + 1] == '(' ? tokens_.After(at + 1) : at + 1;
      if (tokens_[at] != '{') return 0;
      at = tokens_.After(at);
    } else if (tokens_[at] == '(' || tokens_[at] == kKeyword) {
      at = tokens_.After(at);
    } else {
      ReadName(at, name);
      if (name.end == 0) return 0;
      const bool is_builtin_trait = name.last().arguments == 0 && tokens_[name.end] == '(';
      at = is_builtin_trait ? tokens_.After(name.end) : name.end;
    }
  } while (tokens_[at] == kAndAnd || tokens_[at] == kOrOr);
  return at;
}

Index Syntax::SkipTo(Index at, Symbol stop, Index limit) const {
  while (at < limit && tokens_[at] != stop && !EndsDeclaration(tokens_[at])) {
    const Index after = tokens_[at] == '<' && OpensArguments(at) ? SkipAngles(at) : 0;
    at = after != 0 ? after : tokens_.After(at);
  }
  return std::min(at, limit);
}

// Does not rely on telling which `<` opens arguments.
bool Syntax::MayBeCalled(Index at) const {
  if (tokens_[at + 1] != '<') return tokens_[at + 1] == '(' && tokens_[at + 2] != ')';
  for (at += 2; !EndsDeclaration(tokens_[at]) && tokens_[at] != '='; at = tokens_.After(at)) {
    if (tokens_[at] != '>') continue;
    if (IsName(tokens_[at + 1])) break;
    if (tokens_[at + 1] == '(' && tokens_[at + 2] != ')') return true;
  }
  return false;
}

void Syntax::ReadName(Index at, QualifiedName& name) const {
  name.parts.clear();
  name.end = 0;
  name.global = tokens_[at] == kScope;
  for (at += name.global;; ++at) {
    if (tokens_[at] == kTemplate) ++at;
    name.destructor = tokens_[at] == '~';
    at += name.destructor;
    QualifiedName::Part part{tokens_[at], at, 0, at + 1};
    if (part.name == kConversion) {
      while (tokens_[part.end] != '(' || tokens_[part.end - 1] == kTypeof) {
        if (EndsDeclaration(tokens_[part.end])) break;  // As in `using Base::operator bool;`.
        part.end = tokens_[part.end] == '<' ? SkipAngles(part.end) : tokens_.After(part.end);
        if (part.end == 0) return;
      }
    } else if (part.name == kTypeof && tokens_[at + 1] == '(') {
      part.end = tokens_.After(at + 1);
    } else if (!IsName(part.name)) {
      return;
    } else if (tokens_[part.end] == '<') {
      part.arguments = part.end;
      part.end = SkipAngles(part.arguments);
      if (part.end == 0) return;
    }
    name.parts.push_back(part);
    at = part.end;
    if (tokens_[at] != kScope || tokens_[at + 1] == '*') break;
  }
  name.end = at;
}

}  // namespace kiln::prune
