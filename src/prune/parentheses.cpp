#include "prune/parentheses.h"

namespace kiln::prune {
namespace {

bool IsPointerOperator(Symbol symbol) {
  return symbol == '*' || symbol == '&' || symbol == kAndAnd;
}

bool EndsParameter(Symbol symbol) { return symbol == ',' || symbol == ')'; }

// One parameter or argument that shows what it is decides for all of them.
class ParenthesesReader {
 public:
  ParenthesesReader(const Tokens& tokens, const Syntax& syntax, const Decl& decl)
      : tokens_(tokens), syntax_(syntax), decl_(decl) {}

  Parentheses Read() {
    const Index close = tokens_.list[decl_.parameters].match;
    if (close == decl_.parameters + 1) return Parentheses::kParameters;
    for (Index at = decl_.parameters + 1; at < close; at = syntax_.SkipTo(at, ',', close) + 1) {
      const Parentheses kind = ReadOne(syntax_.SkipAttributes(at));
      if (kind != Parentheses::kUnknown) return kind;
    }
    return Parentheses::kUnknown;
  }

 private:
  Parentheses ReadOne(Index at) {
    while (tokens_[at] == kQualifier) ++at;
    const Symbol first = tokens_[at];
    if (first == kConst || first == kEllipsis || first == kClassKey || first == kEnum) {
      return Parentheses::kParameters;
    }
    if (first == kTypeWord || first == kAuto) return ReadAfterType(at + 1);
    syntax_.ReadName(at + (first == kTypename), name_);
    if (name_.end == 0) return IsName(first) ? Parentheses::kUnknown : Parentheses::kInitialiser;
    if (first == kTypename || IsType()) return ReadAfterType(name_.end);
    const Symbol name = name_.last().name;
    // No expression goes on so, unless what looked like template arguments is `a < b, c > d`.
    Index next = name_.end;
    const bool declares =
        IsName(tokens_[next]) && (name_.last().arguments == 0 || syntax_.MayBeType(name));
    while (IsPointerOperator(tokens_[next])) ++next;
    if (declares || tokens_[next] == kConst || (next > name_.end && EndsParameter(tokens_[next]))) {
      return Parentheses::kParameters;
    }
    const bool is_value = !syntax_.MayBeType(name) && MayBeValue() && !decl_.Has(Decl::kIsTemplate);
    return is_value ? Parentheses::kInitialiser : Parentheses::kUnknown;
  }

  // `T{}` and `T(x)` make a value, and `T(x)` also declares a parameter.
  Parentheses ReadAfterType(Index at) const {
    if (tokens_[at] == '{') return Parentheses::kInitialiser;
    if (tokens_[at] != '(') return Parentheses::kParameters;
    const Index close = tokens_.list[at].match;
    return IsPointerOperator(tokens_[close - 1]) ? Parentheses::kParameters : Parentheses::kUnknown;
  }

  bool IsType() const {
    const Symbol name = name_.last().name;
    if (name == kTypeof) return true;
    for (Index at = decl_.begin + 2; at < decl_.header_end; ++at) {
      if (tokens_[at] != name_.parts[0].name) continue;
      const Symbol before = tokens_[at - 1 - (tokens_[at - 1] == kEllipsis)];
      if (before == kClassKey || before == kTypename) return name_.parts.size() == 1;
      if (EndsParameter(tokens_[at + 1]) || tokens_[at + 1] == '>' || tokens_[at + 1] == '=') {
        return false;
      }
    }
    return syntax_.IsKnownType(name) && !MayBeValue();
  }

  bool MayBeValue() const {
    bool in_type = decl_.name_at > decl_.name_begin;
    for (const QualifiedName::Part& part : name_.parts) {
      const bool is_type = part.name == kTypeof || syntax_.MayBeType(part.name);
      in_type = in_type || (is_type && &part != &name_.last());
    }
    return syntax_.MayBeValue(name_.last().name, in_type);
  }

  const Tokens& tokens_;
  const Syntax& syntax_;
  const Decl& decl_;
  QualifiedName name_;
};

}  // namespace

Parentheses ClassifyParentheses(const Tokens& tokens, const Syntax& syntax, const Decl& decl) {
  if (tokens.IsSpelled(decl.name_begin - 1, "void")) return Parentheses::kParameters;
  return ParenthesesReader(tokens, syntax, decl).Read();
}

}  // namespace kiln::prune
