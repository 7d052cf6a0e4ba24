#include "prune/uses.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/text.h"

namespace kiln::prune {
namespace {

constexpr int kManyArguments = 255;

bool IsWordCharacter(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

}  // namespace

UseScanner::UseScanner(const Outline& outline, const Decl& decl, UseVisitor& visitor)
    : outline_(outline),
      tokens_(outline.tokens),
      scopes_(outline.scopes),
      decl_(decl),
      visitor_(visitor),
      visible_(&outline.VisibleFrom(decl)),
      // The parameters in `friend void A::f(Inner)` are looked up in A.
      unknown_bases_(decl.kind == Decl::kOpaque || decl.Has(Decl::kScopeUnknown) ||
                     (decl.Has(Decl::kIsFriend) && decl.name_at > decl.name_begin)),
      hides_(!unknown_bases_ && decl.kind != Decl::kClass),
      locals_(outline, decl) {}

void UseScanner::Scan(Index at, Index end) {
  while (at < end) {
    if (IsName(tokens_[at])) {
      at = ScanName(at);
      continue;
    }
    if (tokens_[at] == kTypedef || tokens_[at] == ';') in_typedef_ = tokens_[at] == kTypedef;
    if (at == constant_end_) visitor_.SetConstantOnly(false);
    while (!open_.empty() && tokens_.list[open_.back()].match <= at) open_.pop_back();
    if (tokens_.list[at].match != 0) open_.push_back(at);
    // From here on, a comma may stand between template arguments.
    if (tokens_[at] == '<' && decl_.kind == Decl::kEnumeration) hides_ = false;
    if (tokens_[at] >= kKeyword) ScanKeyword(at, end);
    ++at;
  }
}

void UseScanner::ScanKeyword(Index at, Index end) {
  const Symbol symbol = tokens_[at];
  const bool is_constant =
      symbol == kStaticAssert || (symbol == kConstexpr && tokens_[at - 1] == kKeyword);
  if (is_constant && tokens_[at + 1] == '(' && at > constant_end_) {
    constant_end_ = tokens_.list[at + 1].match;
    visitor_.SetConstantOnly(true);
  }
  // Inside a class that was not split into members, local ones included, anything is possible.
  if (symbol == kClassKey && tokens_[at - 1] != kEnum && at >= decl_.header_end &&
      (decl_.kind != Decl::kClass || end > decl_.body)) {
    unknown_bases_ = true;
    hides_ = false;
  }
  const bool uses_name =
      symbol == kUsing && tokens_[at + 1] != kNamespace && tokens_[at + 2] != '=';
  has_using_ = has_using_ || uses_name;
  if ((uses_name || symbol == kExtern) && !open_.empty()) hides_ = false;
  if (symbol == kNamespace) ScanDirective(at);
  if (symbol == kAsm) {
    Index open = at + 1;
    while (tokens_[open] == kQualifier || tokens_[open] == kInline || tokens_[open] == kKeyword) {
      ++open;
    }
    ScanSymbolsInStrings(open);
  }
  if (symbol == kAttribute && tokens_[at + 1] == '(') {
    const std::size_t begin = tokens_.list[at].offset;
    const std::size_t close = tokens_.list[tokens_.list[at + 1].match].offset;
    // The compiler reports a missing target of `alias`, but not of this.
    if (Contains(tokens_.text.substr(begin, close - begin), "weakref"))
      ScanSymbolsInStrings(at + 1);
  }
}

// Assembly names a function as `f`, or as `_ZN3lib1fEv`.
void UseScanner::ScanSymbolsInStrings(Index open) {
  for (Index at = open; at < tokens_.list[open].match; ++at) {
    if (tokens_[at] != kLiteral) continue;
    const std::size_t begin = tokens_.list[at].offset;
    const std::string_view text = tokens_.text.substr(begin, tokens_.list[at + 1].offset - begin);
    for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
      if (start > 0 && text[start - 1] == '\\') ++start;
      for (end = start; end < text.size() && IsWordCharacter(text[end]);) ++end;
      const std::string_view word = text.substr(start, end - start);
      UseSymbol(word, false);
      for (const char* digit = word.begin(); word.starts_with("_Z") && digit < word.end();
           ++digit) {
        std::size_t length = 0;
        const char* name = std::from_chars(digit, word.end(), length).ptr;
        UseSymbol(std::string_view(name, word.end()).substr(0, length), true);
      }
    }
  }
}

void UseScanner::UseSymbol(std::string_view word, bool in_any_scope) {
  const Symbol name = tokens_.symbols.Find(word);
  if (!IsName(name)) return;
  visitor_.UseName(name, 0);
  visitor_.UseArities(name, in_any_scope ? kAnyArity : 0, kAnyArity);
  if (in_any_scope) visitor_.UseMember(name);
  scopes_.Lookup(in_any_scope ? outline_.everywhere : scopes_.Within(Scopes::kGlobal), name,
                 [&](EntityId id) {
                   visitor_.UseEntity(id, Mention::kPlain);
                   visitor_.UseLoosely(name);
                 });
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
  if ((tokens_[at - 1] == kUsing && tokens_[at + 1] == '=') ||
      (in_typedef_ && tokens_[at + 1] == ';'))
    local_types_.push_back(tokens_[at]);
  if (at != decl_.name_at && IsDeclaredHere(at)) return at + 1;
  Reach reach = ReachOfFirstPart(at);
  for (bool is_first = true;; is_first = false) {
    Visit(at, reach);
    if (tokens_[at + 1] != kScope) return at + 1;
    reach = ReachAfter(at, is_first);
    at += 2 + (tokens_[at + 2] == kTemplate);
    if (!IsName(tokens_[at])) return at;
  }
}

bool UseScanner::IsDeclaredHere(Index at) {
  if (open_.empty() || !hides_) return false;
  if (decl_.kind == Decl::kEnumeration) {
    return open_.back() == decl_.body && (tokens_[at - 1] == '{' || tokens_[at - 1] == ',');
  }
  if (tokens_[open_.back()] == '{' && locals_.MayDeclareFunction(at)) hides_ = false;
  return locals_.Declare(at, open_.back());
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
  const bool may_be_type =
      destructor || tokens_[at + 1] == kScope || (before == kArrow && !IsName(tokens_[lead - 1]));
  return {may_be_type ? visible_ : nullptr, true};
}

UseScanner::Reach UseScanner::ReachOfPlainName(Index at) {
  const Symbol name = tokens_[at];
  // Where only a type or a namespace will do, other names hide nothing.
  const bool elaborated = tokens_[at - 1] == kClassKey || tokens_[at - 1] == kEnum;
  const bool can_be_hidden =
      hides_ && tokens_[at + 1] != kScope && !elaborated && at != decl_.name_at;
  Reach reach{.members = unknown_bases_};
  if (can_be_hidden && locals_.Hide(at)) return reach;
  const bool in_class = !decl_.Has(Decl::kIsOutOfLine) || at >= decl_.name_at;
  for (const Decl* inner = &decl_; inner->is_member || inner->Has(Decl::kIsOutOfLine);) {
    if (inner->owner == kNoDecl) {
      reach.members = true;
      break;
    }
    const Decl& owner = outline_.decls[inner->owner];
    if (const Index declared = outline_.FindMember(inner->owner, name)) {
      if (at != decl_.name_at) visitor_.UseOwnMember(owner.name, name);
      reach.own_member = true;
      if (!open_.empty() && locals_.MayDeclareFunction(at)) has_using_ = true;
      const bool is_complete = decl_.kind == Decl::kFunction && decl_.body != 0 && at > decl_.body;
      const bool is_earlier = declared < decl_.begin;
      if (can_be_hidden && in_class && (is_complete || is_earlier)) return reach;
    }
    reach.members = reach.members || owner.Has(Decl::kHasBases);
    inner = &owner;
  }
  reach.namespaces = visible_;
  reach.arguments = at != decl_.name_at && outline_.syntax.MayBeCalled(at);
  return reach;
}

UseScanner::Reach UseScanner::ReachAfter(Index qualifier, bool is_first) {
  const Symbol name = tokens_[qualifier];
  for (const auto& [alias, scope] : aliases_) {
    if (is_first && alias == name) found_.push_back(scope);
  }
  if (found_.empty()) return {.members = true};
  // A namespace has no members, but a type of the same name may hide it.
  Reach reach{
      .namespaces = &scopes_.Within(found_[0]),
      .members = outline_.syntax.MayBeType(name) || std::ranges::count(local_types_, name) != 0,
      .unlikely_members = true};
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
  if (at != decl_.name_at) {
    const bool is_initialised = decl_.Has(Decl::kIsConstructor) && at > decl_.body && open_.empty();
    const Arities arities =
        is_initialised && tokens_[at + 1] == '(' ? 0 : AritiesOfUse(outline_, at);
    visitor_.UseArities(
        name, reach.members || reach.own_member ? arities : 0,
        reach.namespaces != nullptr && (!reach.own_member || has_using_) ? arities : 0);
  } else if (decl_.kind != Decl::kUsingName) {
    visitor_.UseArities(name, decl_.is_member || decl_.Has(Decl::kIsOutOfLine) ? kAnyArity : 0,
                        kAnyArity);
  }
  if (reach.members) visitor_.UseMember(name);
  if (reach.unlikely_members) visitor_.UseUnlikelyMember(name);
  if (reach.arguments) visitor_.UseCall(name);
  if (reach.namespaces == nullptr) return;
  if (at != decl_.name_at && tokens_[at + 1] != kScope && !IsPlainCall(at)) {
    visitor_.UseLoosely(name);
  }
  scopes_.Lookup(*reach.namespaces, name, [&](EntityId id) {
    const Entity& entity = scopes_[id];
    found_.insert(found_.end(), entity.namespaces.begin(), entity.namespaces.end());
    if (!entity.is_type && tokens_[at + 1] == kScope) return;
    visitor_.UseEntity(id, entity.is_only_class ? MentionAt(at) : Mention::kPlain);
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
  if (after == '&' && is_const) return Mention::kConstReference;
  if (after == '*' || after == '&') return Mention::kPointedAt;
  if (after != '>' || tokens_[start - 1] != '<' || !IsName(tokens_[start - 2]))
    return Mention::kPlain;
  const std::string_view pointer = tokens_.symbols.Spelling(tokens_[start - 2]);
  return pointer == "shared_ptr" || pointer == "weak_ptr" ? Mention::kPointedAt : Mention::kPlain;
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
