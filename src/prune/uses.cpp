#include "prune/uses.h"

#include <algorithm>

namespace kiln::prune {
namespace {

constexpr int kManyArguments = 255;

bool EndsType(Symbol symbol) { return IsName(symbol) || symbol == kTypeWord || symbol == kAuto; }

}  // namespace

UseScanner::UseScanner(const Outline& outline, const Decl& decl, UseVisitor& visitor,
                       bool keeps_body)
    : outline_(outline),
      tokens_(outline.tokens),
      scopes_(outline.scopes),
      decl_(decl),
      visitor_(visitor),
      visible_(&scopes_.VisibleFrom(decl.scope)),
      keeps_body_(keeps_body),
      unknown_bases_(decl.kind == Decl::kOpaque),
      is_generic_(decl.Has(Decl::kInTemplate) || decl.kind == Decl::kOpaque) {}

void UseScanner::Scan(Index at, Index end) {
  while (at < end) {
    const Symbol symbol = tokens_[at];
    if (IsName(symbol)) {
      at = ScanName(at);
      continue;
    }
    if (at == constant_end_) visitor_.SetConstantOnly(false);
    const bool is_constant =
        symbol == kStaticAssert || (symbol == kConstexpr && tokens_[at - 1] == kKeyword);
    if (is_constant && tokens_[at + 1] == '(' && at > constant_end_) {
      constant_end_ = tokens_.list[at + 1].match;
      visitor_.SetConstantOnly(true);
    }
    while (!open_.empty() && tokens_.list[open_.back()].match <= at) open_.pop_back();
    if (tokens_.list[at].match != 0) open_.push_back(at);
    // Inside a class that was not split into members, local ones included, anything is possible.
    if (symbol == kClassKey && tokens_[at - 1] != kEnum && at >= decl_.header_end &&
        (decl_.kind != Decl::kClass || end > decl_.body)) {
      unknown_bases_ = true;
    }
    const bool in_parentheses = !open_.empty() && tokens_[open_.back()] == '(';
    if (symbol == kTemplate || (symbol == kAuto && in_parentheses) ||
        (symbol == '<' && tokens_[at - 1] == ']')) {
      is_generic_ = true;
    }
    const bool is_lambda =
        (symbol == '(' || symbol == '{' || symbol == '<') && tokens_[at - 1] == ']';
    if (is_lambda || ((symbol == kClassKey || symbol == kEnum) && !open_.empty() &&
                      tokens_[open_.back()] == '{')) {
      visitor_.DeclareLocalType(decl_.scope);
    }
    if (symbol == kExtern && !open_.empty()) trusts_locals_ = false;
    if (symbol == kUsing && tokens_[at + 2] == '=') locals_.push_back({tokens_[at + 1], at});
    if (symbol == kNamespace) ScanDirective(at);
    ++at;
  }
}

// A local `using namespace` or alias is taken to hold for the rest of the declaration.
void UseScanner::ScanDirective(Index at) {
  const bool is_alias = IsName(tokens_[at + 1]) && tokens_[at + 2] == '=';
  QualifiedName name;
  outline_.syntax.ReadName(at + (is_alias ? 3 : 1), name);
  if (name.end == 0 || tokens_[name.end] != ';' || decl_.end == name.end + 1) return;
  std::vector<ScopeId> targets = NamespacesNamed(outline_, name, *visible_);
  if (std::ranges::count(aliases_, name.parts[0].name, &std::pair<Symbol, ScopeId>::first) != 0) {
    for (ScopeId scope = 0; scope < scopes_.size(); ++scope) targets.push_back(scope);  // Rare.
  }
  for (const ScopeId target : targets) {
    if (is_alias) {
      aliases_.emplace_back(tokens_[at + 1], target);
      continue;
    }
    if (visible_ != &with_directives_) with_directives_ = *visible_;
    visible_ = &with_directives_;
    AddAll(with_directives_, scopes_.Within(target));
    visitor_.UseNamespace(target);
  }
}

// Follows one name through its qualifiers, up to any template arguments.
Index UseScanner::ScanName(Index at) {
  if (at != decl_.name_at && DeclaresLocal(at)) return at + 1;
  Reach reach = ReachOfFirstPart(at);
  for (bool is_first = true;; is_first = false) {
    Visit(at, reach);
    if (tokens_[at + 1] != kScope) return at + 1;
    reach = ReachAfter(at, is_first);
    at += 2 + (tokens_[at + 2] == kTemplate);
    if (!IsName(tokens_[at])) return at;
  }
}

// Recognises the declarations that no expression looks like, and notes how far they hide.
bool UseScanner::DeclaresLocal(Index at) {
  const Symbol before = tokens_[at - 1];
  const Symbol after = tokens_[at + 1];
  if (open_.empty() || !trusts_locals_ || unknown_bases_) return false;
  const Index open = open_.back();
  if (decl_.kind == Decl::kEnumeration)
    return open == decl_.body && (before == '{' || before == ',');
  const bool ends_parameter = after == ',' || after == ')' || after == '=';
  if (!ends_parameter && after != ';' && after != ':') return false;
  if (after == ':' && tokens_[open] != '(') return false;
  Index type = at - 1;
  while (tokens_[type] == '*' || tokens_[type] == '&' || tokens_[type] == kAndAnd ||
         tokens_[type] == kConst)
    --type;
  if (!EndsType(tokens_[type]) && tokens_[type] != '>') return false;
  // `a * b` and `a > b` are expressions too, but cannot be assigned to or be a parameter.
  const bool is_parameter =
      open == decl_.parameters && ends_parameter && outline_.IsParameterName(decl_, at);
  const bool certain = EndsType(before) || tokens_[type] == kAuto ||
                       (after == '=' && (EndsType(tokens_[type]) || before != '*'));
  if (!is_parameter && !certain) return false;
  Index end = tokens_.list[open].match;
  if (is_parameter) {
    end = decl_.end;
  } else if (tokens_[open] == '(' && tokens_[end + 1] == '{') {
    end = tokens_.list[end + 1].match;
  } else if (tokens_[open] == '{' && after != '=' && after != ';') {
    end = at;  // Perhaps inside template arguments.
  }
  locals_.push_back({tokens_[at], end});
  return true;
}

bool UseScanner::IsLocal(Index at) const {
  return trusts_locals_ && std::ranges::any_of(locals_, [&](const Local& local) {
           return local.name == tokens_[at] && at < local.end;
         });
}

UseScanner::Reach UseScanner::ReachOfFirstPart(Index at) {
  Index lead = at - 1;
  if (tokens_[lead] == kTemplate) --lead;
  const bool destructor = tokens_[lead] == '~';
  lead -= destructor;
  const Symbol before = tokens_[lead];
  // After `>` or `)` it is a member, or else a global name that follows a cast or a comparison.
  if (before == kScope) return {destructor ? visible_ : &scopes_.Within(Scopes::kGlobal), true};
  if (before != '.' && before != kArrow) return ReachOfPlainName(at);
  // A member's qualifier may be any visible type, and `->` also leads a trailing return type.
  const bool is_call = tokens_[at + 1] == '(' && tokens_[at + 2] != '*' && tokens_[at + 2] != '&';
  const bool may_be_type = destructor || tokens_[at + 1] == kScope ||
                           (before == kArrow && !IsName(tokens_[lead - 1]) && !is_call);
  return {may_be_type ? visible_ : nullptr, true};
}

UseScanner::Reach UseScanner::ReachOfPlainName(Index at) {
  const Symbol name = tokens_[at];
  const Symbol after = tokens_[at + 1];
  // Where only a type or a namespace will do, other names hide nothing.
  const bool elaborated = tokens_[at - 1] == kClassKey || tokens_[at - 1] == kEnum;
  const bool can_be_hidden = after != kScope && !elaborated;
  Reach reach{.members = unknown_bases_};
  if (can_be_hidden && IsLocal(at)) return reach;
  const bool in_class = !decl_.Has(Decl::kIsOutOfLine) || at >= decl_.name_at;
  for (const Decl* inner = &decl_; inner->is_member || inner->Has(Decl::kIsOutOfLine);) {
    if (inner->owner == kNoDecl) {
      reach.members = true;
      break;
    }
    const Decl& owner = outline_.decls[inner->owner];
    if (const Index declared = outline_.FindMember(inner->owner, name)) {
      if (at != decl_.name_at) visitor_.UseOwnMember(owner.name, name);
      const bool is_complete = decl_.kind == Decl::kFunction && decl_.body != 0 && at > decl_.body;
      const bool is_earlier = declared < decl_.begin;
      if (can_be_hidden && in_class && (is_complete || is_earlier)) return reach;
    }
    reach.members = reach.members || owner.Has(Decl::kHasBases);
    inner = &owner;
  }
  reach.namespaces = visible_;
  const Index open = after == '<' ? outline_.syntax.SkipAngles(at + 1) : at + 1;
  reach.arguments =
      at != decl_.name_at && (open == 0 || (tokens_[open] == '(' && tokens_[open + 1] != ')'));
  reach.ordered = !elaborated && decl_.kind != Decl::kOpaque && !decl_.Has(Decl::kIsFriend);
  return reach;
}

UseScanner::Reach UseScanner::ReachAfter(Index qualifier, bool is_first) {
  const Symbol name = tokens_[qualifier];
  for (const auto& [alias, scope] : aliases_) {
    if (is_first && alias == name) found_.push_back(scope);
  }
  if (found_.empty()) return {.members = true};
  // A namespace has no members, but a type of the same name may hide it.
  Reach reach{&scopes_.Within(found_[0]), outline_.syntax.MayBeType(name) ||
                                              std::ranges::count(locals_, name, &Local::name) != 0};
  if (found_.size() > 1) {
    joined_.assign(scopes_.size(), false);
    for (const ScopeId scope : found_) AddAll(joined_, scopes_.Within(scope));
    reach.namespaces = &joined_;
  }
  return reach;
}

void UseScanner::Visit(Index at, const Reach& reach) {
  const Symbol name = tokens_[at];
  found_.clear();
  // The name in a declaration is no use of it, unless it refers to an earlier declaration.
  const bool refers = decl_.zone == Zone::kKept || decl_.kind == Decl::kOpaque ||
                      decl_.kind == Decl::kUsingName ||
                      decl_.Has(Decl::kIsFriend | Decl::kInstantiates | Decl::kSpecialises);
  if (at == decl_.name_at && !refers) return;
  visitor_.UseName(name, at == decl_.name_at ? 0 : CountArguments(at));
  if (reach.members) visitor_.UseMember(name);
  if (reach.arguments)
    visitor_.UseCall(name, is_generic_ ? tokens_.end : outline_.EndOfOutermost(decl_));
  if (reach.namespaces == nullptr) return;
  const bool loose = at != decl_.name_at && tokens_[at + 1] != kScope && !IsPlainCall(at);
  if (loose && reach.arguments) visitor_.UseLoosely(name);
  scopes_.Lookup(*reach.namespaces, name, [&](EntityId id) {
    const Entity& entity = scopes_[id];
    found_.insert(found_.end(), entity.namespaces.begin(), entity.namespaces.end());
    const bool comes_later = !entity.decls.empty() && outline_.decls[entity.decls[0]].begin > at;
    const bool can_be_meant = entity.is_type || tokens_[at + 1] != kScope;
    if (!can_be_meant || (reach.ordered && comes_later)) return;
    visitor_.UseEntity(id, entity.is_only_class ? MentionAt(at) : Mention::kPlain);
    if (loose) visitor_.UseLoosely(name);
  });
}

Index UseScanner::StartOfName(Index at) const {
  while (tokens_[at - 1] == kScope || (IsName(tokens_[at - 1]) && tokens_[at] == kScope)) --at;
  return at;
}

Mention UseScanner::MentionAt(Index at) const {
  // The name of a constructor is no qualifier, and whatever is defined here may be called.
  if (tokens_[at + 1] == kScope)
    return tokens_[at + 2] == '~' || tokens_[at + 2] == tokens_[at] || decl_.zone == Zone::kKept
               ? Mention::kPlain
               : Mention::kPointedAt;
  Index start = StartOfName(at);
  bool is_const = false;
  while (tokens_[start - 1] == kConst || tokens_[start - 1] == kClassKey)
    is_const = tokens_[--start] == kConst || is_const;
  is_const = is_const || tokens_[at + 1] == kConst;
  const Symbol after = tokens_[at + 1 + (tokens_[at + 1] == kConst)];
  // Outside templates and bodies nothing asks whether a class is complete.
  const bool is_data = decl_.kind == Decl::kVariable && decl_.is_member && at < decl_.name_at;
  const bool is_bare_function = decl_.kind == Decl::kFunction && !keeps_body_ &&
                                !decl_.Has(Decl::kIsConstexpr | Decl::kOnDevice | Decl::kIsVirtual);
  const bool in_signature = !decl_.Has(Decl::kInTemplate) && (is_data || is_bare_function);
  if (after == '&' && is_const) return Mention::kConstReference;
  if (after == '*' || after == '&')
    return in_signature ? Mention::kPointedAtInSignature : Mention::kPointedAt;
  if (after != '>' || tokens_[start - 1] != '<' || !IsName(tokens_[start - 2]))
    return Mention::kPlain;
  const std::string_view pointer = tokens_.symbols.Spelling(tokens_[start - 2]);
  if (pointer == "shared_ptr" || pointer == "weak_ptr") {
    return in_signature || decl_.kind == Decl::kAlias ? Mention::kPointedAtInSignature
                                                      : Mention::kPointedAt;
  }
  const bool is_prototype = in_signature && decl_.kind == Decl::kFunction && decl_.body == 0;
  return is_prototype && pointer == "intrusive_ptr" ? Mention::kOwnedInSignature : Mention::kPlain;
}

bool UseScanner::IsPlainCall(Index at) const {
  const Index open = tokens_[at + 1] == '<' ? outline_.syntax.SkipAngles(at + 1) : at + 1;
  if (tokens_[open] != '(') {  // A using-declaration only passes the name on.
    return tokens_[StartOfName(at) - 1] == kUsing;
  }
  for (at = open + 1; at < tokens_.list[open].match; at = tokens_.After(at)) {
    if (tokens_[at] == '{' && (at == open + 1 || tokens_[at - 1] == ',')) return false;
  }
  return true;
}

int UseScanner::CountArguments(Index at) const {
  if (tokens_[at + 1] != '<') return 0;
  const Index end = outline_.syntax.SkipAngles(at + 1);
  if (end == 0) return kManyArguments;
  int count = 0;
  for (at += 2; at + 1 < end; ++count) {
    at = outline_.syntax.SkipTo(at, ',', end - 1) + 1;
    if (tokens_[at - 2] == kEllipsis) return kManyArguments;
  }
  return std::min(count, kManyArguments);
}

}  // namespace kiln::prune
