#include "prune/declaration.h"

#include <vector>

#include "prune/parentheses.h"

namespace kiln::prune {
namespace {

std::uint32_t FlagOfAttribute(std::string_view word) {
  if (word.starts_with("__") && word.ends_with("__") && word.size() > 4) {
    word = word.substr(2, word.size() - 4);
  }
  if (word == "global") return Decl::kIsKernel | Decl::kOnDevice;
  if (word == "device" || word == "constant" || word == "shared" || word == "managed" ||
      word == "device_builtin") {
    return Decl::kOnDevice;
  }
  const bool forces = word == "used" || word == "constructor" || word == "destructor" ||
                      word == "alias" || word == "ifunc" || word == "retain" || word == "section" ||
                      word == "init_priority" || word == "symver";
  if (forces) return Decl::kForcedOut;
  return 0;
}

std::uint32_t FlagOfSpecifier(Symbol symbol) {
  switch (symbol) {
    case kInline: return Decl::kIsInline;
    case kStatic: return Decl::kIsStatic;
    case kExtern: return Decl::kIsExtern;
    case kConstexpr: return Decl::kIsConstexpr;
    case kConst: return Decl::kIsConst;
    case kVirtual: return Decl::kIsVirtual;
    case kFriend: return Decl::kIsFriend;
    case kAuto: return Decl::kDeducesType;
    default: return 0;
  }
}

// Each Read function returns false where the tokens do not fit.
class DeclarationReader {
 public:
  DeclarationReader(const Tokens& tokens, Syntax& syntax, Symbol class_name, Decl& decl)
      : tokens_(tokens), syntax_(syntax), class_name_(class_name), decl_(decl), at_(decl.begin) {}

  void Run() {
    if (ReadHeader() && ReadRest()) {
      decl_.end = at_;
      Learn();
    } else {
      decl_.kind = Decl::kOpaque;
      decl_.body = 0;
      decl_.end = EndOfUnknown();
      LearnValues(decl_.begin, decl_.end, class_name_ != kEnd);
    }
  }

 private:
  Symbol Peek(Index ahead = 0) const { return tokens_[at_ + ahead]; }
  bool Accept(Symbol symbol) { return Peek() == symbol && ++at_ != 0; }
  bool MoveTo(Index index) { return index != 0 && (at_ = index) != 0; }
  bool IsWord(std::string_view word) const {
    return IsName(Peek()) && tokens_.symbols.Spelling(Peek()) == word;
  }
  bool FinishAtSemicolon() { return MoveTo(syntax_.SkipTo(at_, ';', tokens_.end)) && Accept(';'); }

  Index EndOfUnknown() const {
    Index at = decl_.begin;
    for (; tokens_[at] != '}' && tokens_[at] != kEnd; at = tokens_.After(at)) {
      if (tokens_[at] == ';') return at + 1;
      if (at != decl_.begin && tokens_[at - 1] == '}' && StartsDeclaration(at)) break;
    }
    return at;
  }

  bool StartsDeclaration(Index at) const {
    const Symbol symbol = tokens_[at + (tokens_[at] == kInline || tokens_[at] == kQualifier)];
    return symbol == kNamespace || symbol == kUsing || symbol == kTemplate || symbol == kExtern ||
           symbol == kStaticAssert || symbol == kAccess;
  }

  // Any name that may be an enumerator or a declarator.
  void LearnValues(Index begin, Index end, bool are_members) {
    constexpr std::string_view kAfter = ",;=}]([{:";
    for (Index at = begin; at < end; ++at) {
      const Symbol before = tokens_[at - 1];
      if (!IsName(tokens_[at]) || before == kClassKey || before == kEnum) continue;
      const Symbol after = tokens_[syntax_.SkipAttributes(at + 1)];
      if (after < kScope && kAfter.find(static_cast<char>(after)) != std::string_view::npos) {
        syntax_.Learn(tokens_[at], are_members ? Syntax::kMemberValueName : Syntax::kValueName);
      }
    }
  }

  void ReadAttributes() {
    for (const Index end = syntax_.SkipAttributes(at_); at_ < end; ++at_) {
      if (IsName(Peek())) decl_.flags |= FlagOfAttribute(tokens_.symbols.Spelling(Peek()));
    }
  }

  bool ReadHeader() {
    for (;;) {
      decl_.header_end = at_;
      ReadAttributes();
      if (Peek() == kQualifier && (Peek(1) == kTemplate || Peek(1) == kExtern)) ++at_;
      if (Peek() == kExtern && Peek(1) == kLiteral) {  // extern "C++" template ...
        decl_.flags |= Decl::kIsExtern;
        at_ += 2;
      }
      if (Peek() == kExtern && Peek(1) == kTemplate) decl_.flags |= FlagOfSpecifier(tokens_[at_++]);
      if (!Accept(kTemplate)) return true;
      if (Peek() != '<') {
        decl_.flags |= Decl::kInstantiates;
        continue;
      }
      decl_.flags |= Peek(1) == '>' ? Decl::kSpecialises : Decl::kIsTemplate | Decl::kInTemplate;
      LearnTemplateParameters();
      if (!MoveTo(syntax_.SkipAngles(at_))) return false;
      if (Peek() == kRequires && !MoveTo(syntax_.SkipRequiresClause(at_))) return false;
    }
  }

  // `class Name` and `template <class> class Name`
  void LearnTemplateParameters() {
    for (Index at = at_;
         tokens_[at] != ';' && tokens_[at] != '{' && tokens_[at] != '(' && tokens_[at] != kEnd;
         ++at) {
      if ((tokens_[at] == kClassKey || tokens_[at] == kTypename) && IsName(tokens_[at + 1]) &&
          tokens_[at + 2] != kScope) {
        syntax_.Learn(tokens_[at + 1], Syntax::kParameterName);
      }
      if (tokens_[at] != '>' || (tokens_[at + 1] != kClassKey && tokens_[at + 1] != kTypename))
        continue;
      const Index name = at + (tokens_[at + 2] == kEllipsis ? 3 : 2);
      const Symbol next = tokens_[name + 1];
      if (IsName(tokens_[name]) && (next == ',' || next == '>' || next == '=')) {
        syntax_.Learn(tokens_[name], Syntax::kTemplateName);
      }
    }
  }

  bool ReadRest() {
    if (Peek() == kQualifier && (Peek(1) == kUsing || Peek(1) == kStaticAssert)) ++at_;
    if (Peek() == ';' || (Peek() == kAccess && Peek(1) == ':'))
      return MoveTo(at_ + (Peek() == ';' ? 1 : 2));
    if (Accept(kStaticAssert)) {
      decl_.kind = Decl::kAssertion;
      return FinishAtSemicolon();
    }
    if (Accept(kUsing) || Accept(kConcept)) return ReadUsing();
    return ReadSpecifiers() && (finished_ || ReadDeclarator());
  }

  bool ReadName() {
    syntax_.ReadName(at_, name_);
    return MoveTo(name_.end);
  }

  void TakeName() {
    decl_.name_begin =
        name_.parts[0].at - name_.global - (name_.destructor && name_.parts.size() == 1);
    decl_.name_at = name_.last().at;
    decl_.name = name_.last().name;
    if (name_.last().arguments != 0 && decl_.Has(Decl::kIsTemplate))
      decl_.flags |= Decl::kSpecialises;
  }

  bool ReadUsing() {
    if (Peek() == kEnum) syntax_.LearnUsingEnum();
    Accept(kTypename);
    if (!ReadName()) return false;
    TakeName();
    ReadAttributes();
    decl_.kind = Accept('=') ? Decl::kAlias : Decl::kUsingName;
    decl_.type_at = decl_.kind == Decl::kAlias ? at_ : decl_.name_begin;
    if (Peek() == kClassKey || Peek() == kEnum) return false;  // It may declare more names.
    return decl_.kind == Decl::kAlias ? FinishAtSemicolon() : Accept(';');
  }

  // Up to the declarator.
  bool ReadSpecifiers() {
    for (;;) {
      ReadAttributes();
      const Symbol symbol = Peek();
      if (decl_.type_at == 0 && symbol != kTypedef && symbol != kQualifier) decl_.type_at = at_;
      if (symbol == kClassKey || symbol == kEnum) {
        if (!ReadClassOrEnum()) return false;
        if (finished_) return true;
      } else if (symbol == kExplicit) {
        const bool conditional = Peek(1) == '(';
        if (!conditional) decl_.flags |= Decl::kIsExplicit;
        at_ = conditional ? tokens_.After(at_ + 1) : at_ + 1;
      } else if (FlagOfSpecifier(symbol) != 0 || symbol == kTypeWord || symbol == kQualifier ||
                 symbol == kTypedef || symbol == kTypename) {
        decl_.flags |= FlagOfSpecifier(symbol);
        is_typedef_ = is_typedef_ || symbol == kTypedef;
        has_type_ = has_type_ || symbol == kTypeWord || symbol == kAuto;
        at_ += symbol == kExtern && Peek(1) == kLiteral ? 2 : 1;
      } else if (!has_type_ && (IsName(symbol) || symbol == kScope || symbol == kTypeof)) {
        const Index start = at_;
        if (!ReadName()) return false;
        if (IsDeclaratorWithoutType()) return MoveTo(start);
        if (symbol == kTypeof && tokens_[start + 2] == kAuto) decl_.flags |= Decl::kDeducesType;
        has_type_ = has_named_type_ = true;
        if (decl_.Has(Decl::kIsFriend) && Peek() == ';') return FinishClass(true);
      } else {
        return true;
      }
    }
  }

  // A constructor, a destructor, a conversion or a deduction guide, in `name_`.
  bool IsDeclaratorWithoutType() const {
    const Index open = syntax_.SkipAttributes(at_);
    if (tokens_[open] != '(' || is_typedef_ || tokens_[open + 1] == '*' || tokens_[open + 1] == '&')
      return false;
    if (name_.destructor || name_.last().name == kConversion) return true;
    const std::size_t count = name_.parts.size();
    if (count > 1) return name_.parts[count - 2].name == name_.last().name;
    const Symbol after = tokens_[tokens_.After(open)];
    return (name_.last().name == class_name_ && after != '(') || after == kArrow;
  }

  bool FinishClass(bool named) {
    if (named) TakeName();
    if (decl_.kind != Decl::kEnumeration) decl_.kind = Decl::kClass;
    finished_ = true;
    return Accept(';');
  }

  bool ReadClassOrEnum() {
    const bool is_enum = Accept(kEnum);
    const bool is_scoped = Accept(kClassKey);
    ReadAttributes();
    const bool named = Peek() != '{' && Peek() != ':';
    if (named && !ReadName()) return false;
    has_type_ = has_named_type_ = true;
    if ((IsWord("final") || IsWord("__final")) && (Peek(1) == ':' || Peek(1) == '{')) ++at_;
    const bool is_definition = Peek() == ':' || Peek() == '{';
    if (named && is_definition && decl_.Has(Decl::kIsTemplate)) {
      syntax_.Learn(name_.last().name, Syntax::kTemplateName);
    }
    if (Peek() == ':') {
      decl_.flags |= Decl::kHasBases;
      at_ = syntax_.SkipTo(at_, '{', tokens_.end);
    }
    if (Peek() == '{') {
      decl_.body = at_;
      at_ = tokens_.After(at_);
      ReadAttributes();
      // A named class that stands alone has its members read later.
      const bool is_anonymous = !named && Peek() == ';';
      if (is_enum || !named || Peek() != ';') {
        LearnValues(decl_.body, at_, class_name_ != kEnd || (is_scoped && !is_anonymous));
      }
    }
    if (Peek() == ';' && !is_typedef_) {
      if (is_enum) decl_.kind = Decl::kEnumeration;
      return FinishClass(named);
    }
    // A type that is declared on the way to declaring something else has two names to be found by.
    const bool declares =
        named && name_.parts.size() == 1 && !syntax_.IsKnownType(name_.last().name);
    if (named) syntax_.Learn(name_.last().name, Syntax::kTypeName);
    must_stay_ = must_stay_ || is_definition || declares;
    decl_.body = 0;
    return true;
  }

  bool ReadDeclarator() {
    // For each open parenthesis, whether what is in it makes a pointer or a reference.
    std::vector<bool> indirect;
    for (;;) {
      ReadAttributes();
      const Symbol symbol = Peek();
      if (symbol == '*' || symbol == '&' || symbol == kAndAnd) {
        if (!indirect.empty()) indirect.back() = true;
        decl_.flags &= ~Decl::kIsConst;
        if (symbol == '*') has_named_type_ = false;
      } else if (symbol == '(') {
        indirect.push_back(false);
      } else if (symbol == kConst || symbol == kQualifier) {
        decl_.flags |= FlagOfSpecifier(symbol);
      } else if (!ReadName()) {
        return false;
      } else if (Peek() != kScope) {
        break;
      }
      ++at_;
    }
    TakeName();
    ReadAttributes();
    while (!indirect.empty() && !indirect.back() && Accept(')')) indirect.pop_back();
    if (Peek() == '(' && !is_typedef_) {
      decl_.parameters = at_;
      at_ = tokens_.After(at_);
    }
    for (; !indirect.empty(); indirect.pop_back()) {
      at_ = syntax_.SkipTo(at_, ')', tokens_.end);
      if (!Accept(')')) return false;
      while (Peek() == '(' || Peek() == '[') at_ = tokens_.After(at_);
    }
    const Parentheses kind = KindOfParentheses();
    const bool read = kind == Parentheses::kParameters ? ReadFunctionTail() : ReadVariableTail();
    if (must_stay_ && !is_typedef_) LearnValues(decl_.name_at, at_, class_name_ != kEnd);
    if (kind == Parentheses::kUnknown) syntax_.Learn(decl_.name, Syntax::kValueName);
    if (must_stay_ || kind == Parentheses::kUnknown) decl_.kind = Decl::kOpaque;
    return read;
  }

  Parentheses KindOfParentheses() const {
    if (decl_.parameters == 0) return Parentheses::kInitialiser;
    const bool may_initialise = tokens_[syntax_.SkipAttributes(at_)] == ';' && has_type_ &&
                                class_name_ == kEnd && !decl_.Has(Decl::kInstantiates);
    return may_initialise ? ClassifyParentheses(tokens_, syntax_, decl_) : Parentheses::kParameters;
  }

  bool ReadFunctionTail() {
    decl_.kind = Decl::kFunction;
    if (name_.destructor || decl_.name == kConversion) {
      decl_.flags |= Decl::kIsUnnamedMember;
    } else if (!has_type_) {
      decl_.flags |= Peek() == kArrow ? std::uint32_t{Decl::kIsGuide}
                                      : Decl::kIsUnnamedMember | Decl::kIsConstructor;
    }
    if (decl_.name == kConversion) NoteAuto(decl_.name_at, decl_.parameters);
    for (;;) {
      ReadAttributes();
      const Symbol symbol = Peek();
      if (symbol == '=' && tokens_.IsSpelled(at_ + 1, "default")) decl_.flags |= Decl::kIsDefaulted;
      if (symbol == ';' || symbol == '=') return FinishAtSemicolon();
      if (symbol == ':' || symbol == '{' || tokens_.IsSpelled(at_, "try")) return ReadBody();
      if (symbol == kRequires) {
        if (!MoveTo(syntax_.SkipRequiresClause(at_))) return false;
      } else if (symbol == kArrow) {
        if (!ReadTrailingType()) return false;
      } else if (symbol == kExceptionSpec || symbol == kAsm) {
        at_ = Peek(1) == '(' ? tokens_.After(at_ + 1) : at_ + 1;
      } else if (IsWord("override") || IsWord("final")) {
        decl_.flags |= Decl::kIsVirtual;
        ++at_;
      } else if (!Accept(kConst) && !Accept(kQualifier) && !Accept('&') && !Accept(kAndAnd)) {
        return false;
      }
    }
  }

  void NoteAuto(Index begin, Index end) {
    for (Index at = begin; at < end; ++at) {
      if (tokens_[at] == kAuto) decl_.flags |= Decl::kDeducesType;
    }
  }

  bool ReadTrailingType() {
    const Index begin = ++at_;
    while (Peek() != '{' && Peek() != ';' && Peek() != '=' && Peek() != kRequires &&
           Peek() != kAttribute && !IsWord("override") && !IsWord("final") &&
           !tokens_.IsSpelled(at_, "try")) {
      if (Peek() == '}' || Peek() == '>' || Peek() == ',' || Peek() == kEnd || Peek() == kKeyword)
        return false;
      if (!MoveTo(Peek() == '<' ? syntax_.SkipAngles(at_) : tokens_.After(at_))) return false;
    }
    decl_.flags &= ~Decl::kDeducesType;
    NoteAuto(begin, at_);
    return true;
  }

  bool ReadBody() {
    decl_.body = at_;
    const bool tries = Accept(kKeyword);
    QualifiedName member;
    for (bool more = Accept(':'); more; more = Accept(',')) {
      syntax_.ReadName(at_, member);
      if (!MoveTo(member.end) || (Peek() != '(' && Peek() != '{')) return false;
      at_ = tokens_.After(at_);
      Accept(kEllipsis);
    }
    for (; Peek() == '{'; at_ = tokens_.After(at_ + 1)) {
      at_ = tokens_.After(at_);
      if (!tries || !tokens_.IsSpelled(at_, "catch")) return true;
    }
    return false;
  }

  bool ReadVariableTail() {
    decl_.kind = is_typedef_ ? Decl::kAlias : Decl::kVariable;
    const Index start = decl_.parameters != 0 ? decl_.parameters : at_;
    bool initialised = decl_.parameters != 0;
    decl_.parameters = 0;
    for (;; at_ = tokens_.After(at_)) {
      ReadAttributes();
      if (Peek() != '[' && Peek() != '(' && Peek() != kAsm && Peek() != kExceptionSpec &&
          Peek() != kConst)
        break;
    }
    if (Peek() != ';' && Peek() != '=' && Peek() != '{' && Peek() != ':' && Peek() != ',')
      return false;
    if (Peek() == '{' && tokens_[tokens_.After(at_)] != ';') return false;
    initialised = initialised || Peek() == '=' || Peek() == '{';
    at_ = syntax_.SkipTo(at_, decl_.Has(Decl::kIsTemplate) ? ';' : ',', tokens_.end);
    must_stay_ = must_stay_ || Peek() == ',';                   // Several declarators.
    for (Index at = start; at < at_; at = tokens_.After(at)) {  // `a = b < c, d = e > f`
      must_stay_ = must_stay_ || (tokens_[at] == ',' && tokens_[at + 2] == '=');
    }
    bool plain = !has_named_type_;
    for (Index at = start; initialised && at < at_; ++at)
      plain = plain && !IsName(tokens_[at]) && tokens_[at] != kKeyword;
    if (initialised) decl_.flags |= Decl::kHasInitialiser;
    if (plain) decl_.flags |= Decl::kIsPlainData;
    return FinishAtSemicolon();
  }

  void Learn() {
    if (!IsName(decl_.name)) return;
    if (decl_.Has(Decl::kIsTemplate) && !decl_.Has(Decl::kIsUnnamedMember) &&
        decl_.name_at <= decl_.name_begin + 1) {
      syntax_.Learn(decl_.name, Syntax::kTemplateName);
    }
    const bool is_type = decl_.kind == Decl::kClass || decl_.kind == Decl::kEnumeration ||
                         decl_.kind == Decl::kAlias || is_typedef_;
    const bool is_value = decl_.kind == Decl::kVariable ||
                          (decl_.kind == Decl::kFunction && has_type_) ||
                          (decl_.kind == Decl::kUsingName && NamesAValue());
    if (is_type) syntax_.Learn(decl_.name, Syntax::kTypeName);
    if (is_value && class_name_ == kEnd) syntax_.Learn(decl_.name, Syntax::kValueName);
    if (is_value && decl_.Has(Decl::kIsStatic)) syntax_.Learn(decl_.name, Syntax::kMemberValueName);
  }

  // `using Type::Half;`
  bool NamesAValue() const {
    const std::size_t count = name_.parts.size();
    return count > 1 && syntax_.MayBeType(name_.parts[count - 2].name) &&
           syntax_.MayBeValue(decl_.name, true);
  }

  const Tokens& tokens_;
  Syntax& syntax_;
  Symbol class_name_;
  Decl& decl_;
  Index at_;
  QualifiedName name_;
  bool has_type_ = false;
  bool has_named_type_ = false;
  bool is_typedef_ = false;
  bool must_stay_ = false;
  bool finished_ = false;
};

}  // namespace

void ReadDeclaration(const Tokens& tokens, Syntax& syntax, Symbol class_name, Decl& decl) {
  DeclarationReader(tokens, syntax, class_name, decl).Run();
}

}  // namespace kiln::prune
