#include "prune/tables.h"

#include <algorithm>

namespace kiln::prune {
namespace {

bool IsOneOf(Symbol symbol, std::string_view punctuators) {
  return symbol != kEnd && symbol < kScope &&
         punctuators.find(static_cast<char>(symbol)) != std::string_view::npos;
}

// False if there is none. Declarations in all namespaces count, so no lookup is needed.
template <typename Test>
bool AllDeclarations(const Outline& outline, Symbol name, Test test) {
  bool any = false;
  for (EntityId id = outline.scopes.FirstNamed(name); id != 0; id = outline.scopes[id].next) {
    for (const DeclId decl : outline.scopes[id].decls) {
      if (!test(outline.decls[decl])) return false;
      any = true;
    }
  }
  return any;
}

}  // namespace

TableFinder::TableFinder(const Outline& outline)
    : outline_(outline), tokens_(outline.tokens), unknown_(tokens_.symbols.size()) {
  for (const Decl& decl : outline.decls) {
    const bool is_unread =
        decl.kind == Decl::kOpaque || (decl.kind == Decl::kClass && decl.name == kEnd);
    if (!is_unread || decl.is_member) continue;
    const bool has_enum = std::any_of(&tokens_.list[decl.begin], &tokens_.list[decl.end],
                                      [](const Token& token) { return token.symbol == kEnum; });
    for (Index at = decl.begin; at < decl.end; ++at) {
      // What `typedef struct { ... } Name;` holds is not in the namespace.
      if (tokens_[at] == '{' && !has_enum && IsName(tokens_[tokens_.After(at)]))
        at = tokens_.list[at].match;
      const Symbol next = tokens_[at + 1];
      const bool is_listed = decl.entity != 0 && tokens_[at] == decl.name;
      const bool is_used_as_type = next == '*' || (IsName(next) && tokens_[at - 1] != kClassKey);
      if (!is_listed && !is_used_as_type) unknown_[tokens_[at]] = true;
    }
  }
}

bool TableFinder::IsTable(const Decl& decl) const {
  if (decl.kind != Decl::kVariable || decl.is_member || decl.entity == 0 ||
      !decl.Has(Decl::kIsStatic | Decl::kIsConst) || decl.name_begin != decl.name_at ||
      outline_.scopes[decl.entity].decls.size() != 1 || unknown_[decl.name]) {
    return false;
  }
  Index at = decl.name_at + 1;
  while (tokens_[at] == '[') at = tokens_.After(at);
  return tokens_[at] == '=' && HasPlainType(decl) && IsPlainValue(at + 1, decl.end - 1);
}

// Any specifier but `static` and `const` may export the variable, or give it a life of its own.
bool TableFinder::HasPlainType(const Decl& decl) const {
  std::vector<Symbol> assumed;
  for (Index at = decl.begin; at < decl.name_at; ++at) {
    at = SkipNamespaces(at);
    const Symbol symbol = tokens_[at];
    const bool fits = IsName(symbol) ? tokens_[at + 1] == '*' || IsPlainType(symbol, assumed)
                                     : symbol == kStatic || symbol == kConst || symbol == '*' ||
                                           symbol == kTypeWord || symbol == kClassKey;
    if (!fits) return false;
  }
  return true;
}

bool TableFinder::IsPlainType(Symbol name, std::vector<Symbol>& assumed) const {
  constexpr std::size_t kMostTypes = 32;
  if (std::ranges::count(assumed, name) != 0) return true;
  assumed.push_back(name);
  return !unknown_[name] && assumed.size() < kMostTypes &&
         AllDeclarations(outline_, name,
                         [&](const Decl& decl) { return DeclaresPlainType(decl, assumed); });
}

// A typedef of a pointer, or a struct or typedef in which each declarator stands alone, as in C.
bool TableFinder::DeclaresPlainType(const Decl& decl, std::vector<Symbol>& assumed) const {
  if (decl.kind == Decl::kAlias && tokens_[decl.name_at - 1] == '*') return true;
  if (decl.kind != Decl::kClass && tokens_[decl.begin] != kTypedef) return false;
  for (Index at = decl.begin; at < decl.end; ++at) {
    const Symbol symbol = tokens_[at];
    const Symbol next = tokens_[at + 1 + (tokens_[at + 1] == kConst)];
    if (symbol == '[') {
      at = tokens_.list[at].match;
    } else if (IsName(symbol)) {
      if (IsName(next) ? !IsPlainType(symbol, assumed) : !IsOneOf(next, "*;[{")) return false;
    } else if (symbol != kTypedef && symbol != kClassKey && symbol != kTypeWord &&
               symbol != kConst && !IsOneOf(symbol, "*;{}")) {
      return false;
    }
  }
  return true;
}

bool TableFinder::IsPlainValue(Index at, Index end) const {
  std::vector<Symbol> assumed;
  while (at < end) {
    at = SkipNamespaces(at);
    const Symbol symbol = tokens_[at];
    const auto is = [&](std::string_view keyword) { return tokens_.IsSpelled(at, keyword); };
    if (symbol == kKeyword && is("sizeof") && tokens_[at + 1] == '(') {
      at = tokens_.After(at + 1);
    } else if (symbol == kCast && (is("reinterpret_cast") || is("const_cast"))) {
      at = outline_.syntax.SkipAngles(at + 1);
      if (at == 0 || tokens_[at] != '(' || tokens_[at - 2] == '&') return false;
      ++at;
    } else {
      // The suffix of a literal is a name too.
      const bool is_call = symbol == '(' ? !IsOneOf(tokens_[at - 1], "=,{(|+-~")
                                         : IsName(symbol) && tokens_[at - 1] == kLiteral;
      const bool is_constant =
          symbol == kKeyword && (is("nullptr") || is("__null") || is("true") || is("false"));
      const bool fits = IsName(symbol)
                            ? IsAddress(symbol) || IsPlainType(symbol, assumed)
                            : is_constant || symbol == kLiteral || symbol == kTypeWord ||
                                  symbol == kConst || IsOneOf(symbol, "{}(),|+-~") ||
                                  (symbol == kPunctuator && tokens_.IsSpelled(at, "<<") &&
                                   tokens_[at + 1] == kLiteral) ||
                                  (symbol == '*' && tokens_[at + 1] == ')');
      if (!fits || is_call) return false;
      ++at;
    }
  }
  return true;
}

// Past `a::b::`, if those can only be namespaces.
Index TableFinder::SkipNamespaces(Index at) const {
  const auto is_namespace = [&](Symbol name) {
    for (EntityId id = outline_.scopes.FirstNamed(name); id != 0; id = outline_.scopes[id].next) {
      if (outline_.scopes[id].is_type) return false;
    }
    return outline_.scopes.FirstNamed(name) != 0 && !unknown_[name];
  };
  while (tokens_[at + 1] == kScope && is_namespace(tokens_[at])) at += 2;
  return at;
}

bool TableFinder::IsAddress(Symbol name) const {
  return !unknown_[name] && AllDeclarations(outline_, name, [&](const Decl& decl) {
    const bool is_array =
        decl.kind == Decl::kVariable && tokens_[decl.name_at + 1] == '[' &&
        std::none_of(&tokens_.list[decl.begin], &tokens_.list[decl.name_at],
                     [](const Token& token) { return token.symbol == kQualifier; });
    return (decl.kind == Decl::kFunction || is_array) && !decl.Has(Decl::kInTemplate);
  });
}

}  // namespace kiln::prune
