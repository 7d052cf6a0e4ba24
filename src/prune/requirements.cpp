#include "prune/requirements.h"

#include <algorithm>
#include <span>
#include <utility>

namespace kiln::prune {
namespace {

constexpr int kMaxAliasDepth = 8;
constexpr int kMaxArgumentDepth = 4;
constexpr int kManyConstructors = 32;

// A type of the form `const ns::Name<...>&`.
struct SimpleType {
  QualifiedName name;
  bool is_const = false;
  bool pointer = false;
  bool lvalue_reference = false;
};

bool ReadSimpleType(const Outline& outline, Index at, Index end, SimpleType& type) {
  const Tokens& tokens = outline.tokens;
  for (at = outline.syntax.SkipAttributes(at);; ++at) {
    const Symbol symbol = tokens[at];
    type.is_const = type.is_const || symbol == kConst;
    if (symbol != kConst && symbol != kQualifier && symbol != kClassKey && symbol != kEnum &&
        symbol != kTypename)
      break;
  }
  outline.syntax.ReadName(at, type.name);
  if (type.name.end == 0 || type.name.end > end) return false;
  for (at = type.name.end; at < end; ++at) {
    const Symbol symbol = tokens[at];
    type.is_const = type.is_const || symbol == kConst;
    type.pointer = type.pointer || symbol == '*';
    type.lvalue_reference = type.lvalue_reference || symbol == '&';
    const bool fits = symbol == kConst || symbol == kQualifier || symbol == '*' || symbol == '&' ||
                      symbol == kAndAnd || (IsName(symbol) && at + 1 == end);
    if (!fits) return false;
  }
  return true;
}

// Those that need two arguments take braces.
bool Converts(const Outline& outline, const Decl& constructor) {
  const Tokens& tokens = outline.tokens;
  const Index close = tokens.list[constructor.parameters].match;
  const Index first = constructor.parameters + 1 + (tokens[constructor.parameters + 1] == kConst);
  const bool copies = tokens[first] == constructor.name &&
                      (tokens[first + 1] == '&' || tokens[first + 1] == kAndAnd);
  if (first == close || copies) return false;
  const Index second = outline.syntax.SkipTo(first, ',', close) + 1;
  if (second > close) return true;
  const Index end = outline.syntax.SkipTo(second, ',', close);
  for (Index at = first; at < end; ++at) {
    if (tokens[at] == '=' || tokens[at] == kEllipsis) return true;
  }
  return false;
}

// What the name of a type stands for.
struct Resolved {
  std::vector<EntityId> classes;
  std::vector<const Decl*> aliases;
  bool nested = false;  // It is a member of those classes.
};

// How an argument may come to have a parameter's type.
enum class Match { kExact, kByConstructor, kAnyhow };

class RequirementFinder {
 public:
  RequirementFinder(const Outline& outline, const Decl& decl)
      : outline_(outline), tokens_(outline.tokens), decl_(decl) {}

  std::vector<Requirement> Find() {
    if (decl_.kind == Decl::kAssertion) AddEveryName();
    if (decl_.name_at == 0 || decl_.kind == Decl::kUsingName) return std::move(found_);
    QualifiedName name;
    outline_.syntax.ReadName(decl_.name_begin, name);
    const bool exact = decl_.Has(Decl::kInstantiates) ||
                       (decl_.Has(Decl::kSpecialises) && !decl_.Has(Decl::kIsTemplate));
    if (decl_.Has(Decl::kIsFriend)) {
      if (decl_.kind == Decl::kClass && !decl_.IsPlainFriendClass(tokens_))
        AddType(name, Match::kExact);
      return std::move(found_);
    }
    if (decl_.Has(Decl::kIsOutOfLine)) {
      QualifiedName owner = name;
      owner.parts.resize(1);
      AddType(owner, Match::kExact);
      if (!found_.empty()) found_[0].is_owner = true;
      if (exact) AddArguments(name.last(), Match::kExact);
    } else if (exact || decl_.Has(Decl::kSpecialises)) {
      AddArguments(name.last(), Match::kExact);
    }
    in_parameters_ = true;
    if (decl_.Has(Decl::kIsConstructor) && !exact) {
      AddConstructorParameter();
    } else if (decl_.kind == Decl::kFunction && (exact || !decl_.Has(Decl::kIsOutOfLine))) {
      AddParameters(exact);
    }
    return std::move(found_);
  }

  std::vector<std::vector<Requirement>> FindForEachParameter() {
    std::vector<std::vector<Requirement>> all;
    is_guess_ = true;
    const Index close = tokens_.list[decl_.parameters].match;
    for (Index at = decl_.parameters + 1, end = 0; at < close; at = end + 1) {
      end = outline_.syntax.SkipTo(at, ',', close);
      SimpleType type;
      if (ReadSimpleType(outline_, at, outline_.syntax.SkipTo(at, '=', end), type))
        AddType(type.name, Match::kAnyhow);
      if (!found_.empty()) all.push_back(std::exchange(found_, {}));
    }
    return all;
  }

 private:
  void AddParameters(bool exact) {
    const std::string_view spelling =
        IsName(decl_.name) ? tokens_.symbols.Spelling(decl_.name) : "";
    if (spelling == "operator new" || spelling == "operator delete") return;
    const bool is_operator = spelling.starts_with("operator ");
    const Index close = tokens_.list[decl_.parameters].match;
    for (Index at = decl_.parameters + 1, end = 0; at < close; at = end + 1) {
      end = outline_.syntax.SkipTo(at, ',', close);
      SimpleType type;
      if (!ReadSimpleType(outline_, at, end, type)) continue;
      const bool binds_directly = type.lvalue_reference && !type.is_const && !type.pointer;
      const int place = exact ? -1 : DeducedPlace(type.name.last());
      const std::size_t first = found_.size();
      AddType(type.name, exact || place >= 0 || binds_directly ? Match::kExact
                         : type.pointer                        ? Match::kAnyhow
                                                               : Match::kByConstructor);
      if (exact) continue;
      // Unlike an operator, a function is often called through a conversion.
      const auto unsure = [](const Requirement& requirement) { return requirement.only_for_body; };
      if (!is_operator)
        found_.erase(std::remove_if(found_.begin() + first, found_.end(), unsure), found_.end());
      const int sure = binds_directly ? place : DeducedPlace(type.name.last(), &type.name);
      const bool must_match = sure >= 0 && !IsAlias(type.name);
      for (std::size_t i = first; i < found_.size(); ++i) {
        if (place >= 0) found_[i].most_arguments = must_match ? sure : place;
        found_[i].only_in_plain_calls = true;
        found_[i].only_for_body = found_[i].only_for_body || !must_match;
      }
    }
  }

  bool IsAlias(const QualifiedName& name) const {
    Resolved resolved;
    return !Resolve(name, decl_, 0, resolved) || !resolved.aliases.empty();
  }

  // Nothing is deduced from `{1, 2}` or from an overloaded function, so `f(Vec<T>, T)` takes either
  // for a Vec<int> if it is also given an int. A parameter of the very same type is no such source.
  bool HasOtherSource(Symbol template_parameter, const QualifiedName& type) const {
    const auto symbols = [&](const QualifiedName& name) {
      return std::span(&tokens_.list[name.parts[0].at], name.end - name.parts[0].at);
    };
    const Index close = tokens_.list[decl_.parameters].match;
    for (Index at = decl_.parameters + 1, end = 0; at < close; at = end + 1) {
      end = outline_.syntax.SkipTo(at, ',', close);
      SimpleType other;
      if (ReadSimpleType(outline_, at, end, other) &&
          std::ranges::equal(symbols(other.name), symbols(type), {}, &Token::symbol,
                             &Token::symbol)) {
        continue;
      }
      for (; at < end; ++at) {
        if (tokens_[at] == template_parameter) return true;
      }
    }
    return false;
  }

  // IValue has a constructor for each kind of thing that it can hold. Where a class has so many
  // that `{}` and nullptr would be ambiguous, `X(Ptr<Foo>)` is chosen for a Foo or not at all. The
  // declaration stays in any case.
  void AddConstructorParameter() {
    if (decl_.owner == kNoDecl || !HasManyConstructors(decl_.owner)) return;
    SimpleType type;
    if (!ReadSimpleType(outline_, decl_.parameters + 1, tokens_.list[decl_.parameters].match, type))
      return;
    if (DeducedPlace(type.name.last()) >= 0) {
      AddType(type.name, Match::kAnyhow);
    } else {
      AddArguments(type.name.last(), Match::kAnyhow);
    }
  }

  bool HasManyConstructors(DeclId owner) const {
    int count = 0;
    for (DeclId at = owner + 1; at < outline_.decls[owner].subtree_end;
         at = outline_.decls[at].subtree_end) {
      count += outline_.decls[at].Has(Decl::kIsConstructor);
    }
    return count >= kManyConstructors;
  }

  bool IsTemplateParameter(const Decl& decl, Symbol name) const {
    bool has_default = false;
    return outline_.FindTemplateParameter(decl, name, has_default) >= 0;
  }

  // Whether something nearer than a namespace may have this name.
  bool IsHidden(const Decl& decl, Symbol name) const {
    if (IsTemplateParameter(decl, name)) return true;
    if (!decl.is_member && !(decl.Has(Decl::kIsOutOfLine) && in_parameters_)) return false;
    if (decl.owner == kNoDecl) return true;
    const Decl& owner = outline_.decls[decl.owner];
    return outline_.FindMember(decl.owner, name) != 0 || owner.Has(Decl::kHasBases) ||
           IsHidden(owner, name);
  }

  // The last place of a template parameter without a default that stands alone among the type's
  // arguments, or -1. Unless a call spells it out, it is deduced, and that allows no conversion.
  // With `only_from`, only those count that nothing but that parameter type can supply.
  int DeducedPlace(const QualifiedName::Part& part,
                   const QualifiedName* only_from = nullptr) const {
    int last = -1;
    for (Index at = part.arguments + 1; part.arguments != 0 && at + 1 < part.end;) {
      const Index end = outline_.syntax.SkipTo(at, ',', part.end - 1);
      const bool alone = end == at + 1 || (end == at + 2 && tokens_[at + 1] == kEllipsis);
      bool has_default = false;
      const int place = alone && IsName(tokens_[at])
                            ? outline_.FindTemplateParameter(decl_, tokens_[at], has_default)
                            : -1;
      // A pack that is not deduced is empty.
      const bool supplied = only_from != nullptr && place >= 0 &&
                            (end != at + 1 || HasOtherSource(tokens_[at], *only_from));
      if (!has_default && !supplied) last = std::max(last, place);
      SimpleType type;
      Resolved resolved;
      if (!alone && ReadSimpleType(outline_, at, end, type) &&
          Resolve(type.name, decl_, 0, resolved) && resolved.aliases.empty() && !resolved.nested) {
        last = std::max(last, DeducedPlace(type.name.last(), only_from));
      }
      at = end + 1;
    }
    return last;
  }

  // Collects the classes that `name` may be, through aliases. False if it may be anything else.
  bool Resolve(const QualifiedName& name, const Decl& context, int depth,
               Resolved& resolved) const {
    if (depth > kMaxAliasDepth || (!name.global && IsHidden(context, name.parts[0].name)))
      return false;
    const Scopes& scopes = outline_.scopes;
    ScopeSet where =
        name.global ? scopes.Within(Scopes::kGlobal) : scopes.VisibleFrom(context.scope);
    bool sound = true;
    bool any = false;
    for (const QualifiedName::Part& part : name.parts) {
      ScopeSet next(scopes.size());
      scopes.Lookup(where, part.name, [&](EntityId id) {
        if (&part == &name.last()) {
          any = true;
          sound = sound && ResolveEntity(id, depth, resolved);
          return;
        }
        if (&part + 1 == &name.last() && part.arguments == 0 &&
            HasNestedType(id, name.last().name)) {
          any = true;
          resolved.classes.push_back(id);
          resolved.nested = true;
          return;
        }
        sound = sound && !scopes[id].is_type;
        for (const ScopeId scope : scopes[id].namespaces) AddAll(next, scopes.Within(scope));
      });
      where = std::move(next);
    }
    return sound && any;
  }

  // A nested class is of no use without the class around it.
  bool HasNestedType(EntityId id, Symbol name) const {
    return std::ranges::any_of(outline_.scopes[id].decls, [&](DeclId owner) {
      const Index at = outline_.FindMember(owner, name);
      return at != 0 && (tokens_[at - 1] == kClassKey || tokens_[at - 1] == kEnum);
    });
  }

  bool ResolveEntity(EntityId id, int depth, Resolved& resolved) const {
    for (const DeclId decl_id : outline_.scopes[id].decls) {
      const Decl& decl = outline_.decls[decl_id];
      if (decl.Has(Decl::kIsGuide)) continue;
      if (decl.kind == Decl::kClass || (decl.kind == Decl::kEnumeration && decl.entity == id)) {
        if (resolved.classes.empty() || resolved.classes.back() != id)
          resolved.classes.push_back(id);
        continue;
      }
      if (decl.kind != Decl::kAlias && decl.kind != Decl::kUsingName) return false;
      if (decl.kind == Decl::kAlias) resolved.aliases.push_back(&decl);
      SimpleType type;
      if (!ReadSimpleType(outline_, decl.type_at, decl.end - 1, type) || type.pointer) return false;
      if (!Resolve(type.name, decl, depth + 1, resolved)) return false;
    }
    return true;
  }

  void AddType(const QualifiedName& name, Match match, int depth = 0,
               const Decl* context = nullptr) {
    Resolved resolved;
    if (!Resolve(name, context != nullptr ? *context : decl_, 0, resolved) ||
        resolved.classes.empty())
      return;
    // An alias template need not let its arguments be deduced.
    if (!resolved.aliases.empty() && name.last().arguments != 0 && in_parameters_ &&
        match == Match::kExact) {
      match = Match::kByConstructor;
    }
    const auto converts = [&](EntityId id) {
      return resolved.nested || IsConvertibleTo(outline_, id);
    };
    if (match == Match::kByConstructor) {
      match = std::ranges::any_of(resolved.classes, converts) ? Match::kAnyhow : Match::kExact;
    }
    found_.push_back({resolved.classes, match == Match::kAnyhow});
    if (resolved.aliases.empty()) return AddArguments(name.last(), match, depth + 1, context);
    SimpleType type;
    // Several namespaces repeat `using Stack = std::vector<IValue>;`.
    for (const Decl* alias : is_guess_ ? resolved.aliases : std::vector<const Decl*>()) {
      if (ReadSimpleType(outline_, alias->type_at, alias->end - 1, type) &&
          type.name.last().arguments != 0)
        return AddArguments(type.name.last(), match, depth + 1, alias);
    }
    const Decl& alias = *resolved.aliases[0];
    const bool is_the_only_one =
        std::ranges::count(resolved.aliases, &alias) == std::ssize(resolved.aliases);
    if (is_the_only_one && ReadSimpleType(outline_, alias.type_at, alias.end - 1, type)) {
      AddArguments(type.name.last(), match, depth + 1, &alias);
    }
  }

  void AddArguments(const QualifiedName::Part& part, Match match, int depth = 0,
                    const Decl* context = nullptr) {
    if (part.arguments == 0 || depth > kMaxArgumentDepth) return;
    for (Index at = part.arguments + 1; at + 1 < part.end;) {
      const Index end = outline_.syntax.SkipTo(at, ',', part.end - 1);
      SimpleType type;
      if (ReadSimpleType(outline_, at, end, type)) AddType(type.name, match, depth, context);
      at = end + 1;
    }
  }

  // An assertion is of no interest once anything that it is about has gone.
  void AddEveryName() {
    for (Index at = decl_.begin; at < decl_.end; ++at) {
      if (!IsName(tokens_[at])) continue;
      Requirement requirement;
      for (EntityId id = outline_.scopes.FirstNamed(tokens_[at]); id != 0;
           id = outline_.scopes[id].next) {
        requirement.any_of.push_back(id);
      }
      if (!requirement.any_of.empty()) found_.push_back(std::move(requirement));
    }
  }

  const Outline& outline_;
  const Tokens& tokens_;
  const Decl& decl_;
  std::vector<Requirement> found_;
  bool is_guess_ = false;       // Only a body depends on the answer.
  bool in_parameters_ = false;  // Those of a member are looked up in its class.
};

}  // namespace

std::vector<Requirement> RequirementsOf(const Outline& outline, const Decl& decl) {
  return RequirementFinder(outline, decl).Find();
}

std::vector<std::vector<Requirement>> TypesOfParameters(const Outline& outline, const Decl& decl) {
  return RequirementFinder(outline, decl).FindForEachParameter();
}

bool IsPolymorphic(const Outline& outline, DeclId owner) {
  for (DeclId at = owner + 1; at < outline.decls[owner].subtree_end;
       at = outline.decls[at].subtree_end) {
    if (outline.decls[at].Has(Decl::kIsVirtual)) return true;
  }
  return false;
}

bool IsConvertibleTo(const Outline& outline, EntityId entity) {
  for (const DeclId owner : outline.scopes[entity].decls) {
    if (outline.decls[owner].kind == Decl::kUsingName) return true;
    for (DeclId at = owner + 1; at < outline.decls[owner].subtree_end;
         at = outline.decls[at].subtree_end) {
      const Decl& member = outline.decls[at];
      if (member.kind == Decl::kUsingName) return true;
      if (member.kind == Decl::kOpaque && member.end - member.begin > 2) return true;
      if (member.Has(Decl::kIsConstructor) && !member.Has(Decl::kIsExplicit) &&
          Converts(outline, member))
        return true;
    }
  }
  return false;
}

}  // namespace kiln::prune
