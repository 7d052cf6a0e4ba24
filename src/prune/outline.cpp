#include "prune/outline.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

namespace kiln::prune {
namespace {

class OutlineReader {
 public:
  explicit OutlineReader(Outline& outline)
      : outline_(outline), tokens_(outline.tokens), decls_(outline.decls) {}

  void ReadNamespaceBody(Index at, Index end, ScopeId scope, std::uint32_t flags) {
    while (at < end) {
      const DeclId id = decls_.size();
      decls_.push_back({.flags = flags, .begin = at, .header_end = at, .scope = scope});
      if (!ReadBlock(id) && !ReadNamespaceDirective(decls_[id])) ReadInNamespace(id);
      at = Close(id);
    }
  }

 private:
  Index Close(DeclId id) {
    decls_[id].subtree_end = decls_.size();
    return decls_[id].end;
  }

  bool ReadBlock(DeclId id) {
    Index at = decls_[id].begin;
    ScopeId scope = decls_[id].scope;
    bool is_first = false;
    bool is_named = false;
    if (tokens_[at] == kExtern && tokens_[at + 1] == kLiteral && tokens_[at + 2] == '{') {
      at += 2;
    } else {
      bool is_inline = tokens_[at] == kInline;
      at += is_inline;
      if (tokens_[at] != kNamespace) return false;
      const Index open = outline_.syntax.SkipTo(at, '{', tokens_.end);
      if (tokens_[open] != '{') return false;
      const std::size_t entities = outline_.scopes.entity_count();
      for (; at < open; at = tokens_.After(at)) {
        is_inline = is_inline || tokens_[at] == kInline;
        if (!IsName(tokens_[at])) continue;
        is_named = true;
        scope = outline_.scopes.OpenNamespace(scope, tokens_[at], std::exchange(is_inline, false));
      }
      is_first = outline_.scopes.entity_count() != entities;
    }
    Decl& block = decls_[id];
    block.kind = Decl::kBlock;
    block.body = at;
    block.end = tokens_.After(at);
    // An empty block can go, unless it is what declares the namespace or gives it attributes.
    const bool plain = !is_first && tokens_[block.begin] != kInline && tokens_[at - 1] != ')';
    block.zone = plain ? tokens_.ZoneOf(block.begin, at + 1) : Zone::kKept;
    if (tokens_[block.begin] == kExtern) block.flags |= Decl::kInLinkageBlock;
    if (tokens_[block.begin] != kExtern && !is_named) block.flags |= Decl::kInUnnamedNamespace;
    ReadNamespaceBody(at + 1, block.end - 1, scope, block.flags);
    return true;
  }

  // `using namespace a::b;` or `namespace c = a::b;`
  bool ReadNamespaceDirective(Decl& decl) {
    const Index at = outline_.syntax.SkipAttributes(decl.begin);
    if (tokens_[at] == ';') {
      decl.kind = Decl::kDirective;
      decl.end = at + 1;
      return true;
    }
    const bool is_alias =
        tokens_[at] == kNamespace && IsName(tokens_[at + 1]) && tokens_[at + 2] == '=';
    if (!is_alias && (tokens_[at] != kUsing || tokens_[at + 1] != kNamespace)) return false;
    outline_.syntax.ReadName(at + (is_alias ? 3 : 2), name_);
    if (name_.end == 0 || tokens_[name_.end] != ';') return false;
    const std::vector<ScopeId> targets =
        NamespacesNamed(outline_, name_, outline_.scopes.VisibleFrom(decl.scope));
    if (targets.empty()) outline_.understood = false;
    for (const ScopeId target : targets) {
      if (is_alias) {
        outline_.scopes[outline_.scopes.Declare(decl.scope, tokens_[at + 1])].namespaces.push_back(
            target);
      } else {
        outline_.scopes.AddUsingDirective(decl.scope, target);
      }
    }
    decl.kind = Decl::kDirective;
    decl.end = name_.end + 1;
    return true;
  }

  void ReadInNamespace(DeclId id) {
    Decl& decl = decls_[id];
    ReadDeclaration(tokens_, outline_.syntax, kEnd, decl);
    decl.zone = tokens_.ZoneOf(decl.begin, decl.end);
    if (decl.kind == Decl::kOpaque) {
      SurveyOpaque(decl);
    } else if (decl.kind != Decl::kUsingName && !FindScope(decl) && !decl.IsExternTemplate()) {
      decl.flags |= Decl::kScopeUnknown;
      decl.zone = Zone::kKept;
    }
    if (IsName(decl.name) && !decl.Has(Decl::kIsOutOfLine)) decl.entity = Declare(id, decl.name);
    if (decl.kind == Decl::kEnumeration && decl.body != 0 && !decl.Has(Decl::kIsOutOfLine)) {
      DeclareEnumerators(id);
    }
    ReadMembers(id);
  }

  void SurveyOpaque(Decl& decl) {
    for (Index at = decl.begin; at < decl.end; at = tokens_.After(at)) {
      if (tokens_[at] == kNamespace) outline_.understood = false;
      if (tokens_[at] == kScope || tokens_[at] == kTemplate) decl.flags |= Decl::kScopeUnknown;
    }
  }

  // False if the declaration belongs to something that it reaches by an alias, a base class, a
  // using-declaration or a using-directive. Its body then sees the namespaces around that.
  bool FindScope(Decl& decl) {
    const bool qualified = decl.name_at > decl.name_begin;
    if (qualified && !ResolveQualifier(decl)) return false;
    if (decl.Has(Decl::kIsOutOfLine)) return true;
    if (!qualified && !decl.Has(Decl::kSpecialises | Decl::kInstantiates)) return true;
    const std::vector<DeclId>& earlier = DeclaredIn(decl.scope, decl.name);
    return std::ranges::any_of(earlier, [&](DeclId id) { return decls_[id].kind == decl.kind; });
  }

  const std::vector<DeclId>& DeclaredIn(ScopeId scope, Symbol name) const {
    const Scopes& scopes = outline_.scopes;
    EntityId id = scopes.FirstNamed(name);
    while (id != 0 && scopes[id].scope != scope) id = scopes[id].next;
    return scopes[id].decls;
  }

  EntityId Declare(DeclId id, Symbol name) {
    const EntityId entity = outline_.scopes.Declare(decls_[id].scope, name);
    const Decl& decl = decls_[id];
    const bool is_class = (decl.kind == Decl::kClass && !decl.Has(Decl::kIsTemplate)) ||
                          (decl.kind == Decl::kUsingName && NamesOnlyClasses(decl));
    outline_.scopes[entity].is_only_class = is_class && (outline_.scopes[entity].is_only_class ||
                                                         outline_.scopes[entity].decls.empty());
    outline_.scopes[entity].decls.push_back(id);
    if (decls_[id].kind != Decl::kFunction && decls_[id].kind != Decl::kVariable)
      outline_.scopes[entity].is_type = true;
    return entity;
  }

  bool NamesOnlyClasses(const Decl& decl) const {
    EntityId id = outline_.scopes.FirstNamed(decl.name);
    for (; id != 0; id = outline_.scopes[id].next) {
      if (!outline_.scopes[id].is_only_class && !outline_.scopes[id].decls.empty()) return false;
    }
    return true;
  }

  // `a::b::C<T>::f` is declared in a::b, as a member of a class.
  bool ResolveQualifier(Decl& decl) {
    outline_.syntax.ReadName(decl.name_begin, name_);
    if (name_.global) decl.scope = Scopes::kGlobal;
    for (std::size_t part = 0; part + 1 < name_.parts.size(); ++part) {
      std::vector<ScopeId> found;
      bool other = false;
      const auto note = [&](EntityId id) {
        const Entity& entity = outline_.scopes[id];
        found.insert(found.end(), entity.namespaces.begin(), entity.namespaces.end());
        other = other || !entity.decls.empty();
      };
      const Symbol name = name_.parts[part].name;
      outline_.scopes.Lookup(outline_.scopes.Within(decl.scope), name, note);
      if (found.empty() && !other && part == 0) {
        outline_.scopes.Lookup(outline_.scopes.VisibleFrom(decl.scope), name, note);
      }
      if (found.empty()) {
        decl.flags |= Decl::kIsOutOfLine;
        decl.name_begin = name_.parts[part].at;
        return ResolveClasses(decl, part);
      }
      if (other || found.size() > 1) return false;
      decl.scope = found[0];
    }
    return true;
  }

  // Follows the qualifier from its first class through those nested in it.
  bool ResolveClasses(Decl& decl, std::size_t first) {
    std::vector<DeclId> classes = DeclaredIn(decl.scope, name_.parts[first].name);
    for (std::size_t part = first;; ++part) {
      std::erase_if(classes, [&](DeclId id) { return decls_[id].Has(Decl::kIsGuide); });
      const auto is_class = [&](DeclId id) { return decls_[id].kind == Decl::kClass; };
      if (!std::ranges::all_of(classes, is_class)) return false;
      std::erase_if(classes, [&](DeclId id) { return !decls_[id].Has(Decl::kIsSplit); });
      if (classes.empty()) return false;
      if (part + 2 == name_.parts.size()) break;
      classes = MembersNamed(classes, name_.parts[part + 1].name);
    }
    if (decl.kind == Decl::kClass) {
      for (const DeclId owner : classes) {
        defined_outside_.emplace(PairKey(owner, decl.name), &decl - decls_.data());
      }
    }
    // With specialisations, we do not know whose member it is.
    if (classes.size() == 1 && first + 2 == name_.parts.size()) decl.owner = classes[0];
    return true;
  }

  std::vector<DeclId> MembersNamed(const std::vector<DeclId>& owners, Symbol name) const {
    std::vector<DeclId> found;
    for (const DeclId owner : owners) {
      for (DeclId id = owner + 1; id < decls_[owner].subtree_end; id = decls_[id].subtree_end) {
        if (decls_[id].name == name && !decls_[id].Has(Decl::kIsFriend)) found.push_back(id);
      }
      const auto [begin, end] = defined_outside_.equal_range(PairKey(owner, name));
      for (auto entry = begin; entry != end; ++entry) found.push_back(entry->second);
    }
    return found;
  }

  void DeclareEnumerators(DeclId id) {
    const Decl& decl = decls_[id];
    Index key = decl.begin;
    while (tokens_[key] != kEnum) ++key;
    if (tokens_[key + 1] == kClassKey) return;
    for (Index at = decl.body + 1; at < tokens_.list[decl.body].match; at = tokens_.After(at)) {
      if (!IsName(tokens_[at]) || (at != decl.body + 1 && tokens_[at - 1] != ',')) continue;
      Declare(id, tokens_[at]);
    }
  }

  // The members of kept classes are read too, for the names that they declare.
  void ReadMembers(DeclId id) {
    const Decl owner = decls_[id];
    if (owner.kind != Decl::kClass || owner.body == 0 || owner.name == kEnd) return;
    decls_[id].flags |= Decl::kIsSplit;
    for (Index at = owner.body + 1; at < tokens_.list[owner.body].match;) {
      const DeclId member = decls_.size();
      decls_.push_back({.zone = owner.zone,
                        .flags = owner.flags & (Decl::kInTemplate | Decl::kInUnnamedNamespace),
                        .begin = at,
                        .scope = owner.scope,
                        .owner = id,
                        .is_member = true});
      Decl& decl = decls_[member];
      ReadDeclaration(tokens_, outline_.syntax, owner.name, decl);
      if (IsName(decl.name) && decl.name != owner.name && !decl.Has(Decl::kIsFriend) &&
          decl.kind != Decl::kOpaque) {
        outline_.members.try_emplace(PairKey(id, decl.name), decl.name_at);
      }
      ReadMembers(member);
      at = Close(member);
    }
  }

  Outline& outline_;
  const Tokens& tokens_;
  std::vector<Decl>& decls_;
  QualifiedName name_;
  std::multimap<std::uint64_t, DeclId> defined_outside_;  // Nested classes, by (class, name).
};

}  // namespace

Outline::Outline(const Tokens& tokens)
    : tokens(tokens), syntax(tokens), scopes(tokens.symbols.size()) {
  decls.reserve(tokens.end / 16);
  OutlineReader(*this).ReadNamespaceBody(1, tokens.end, Scopes::kGlobal, 0);
  everywhere.assign(scopes.size(), true);
}

std::string Outline::NameInScope(const Decl& decl) const {
  Symbol scope = decl.is_member ? decls[decl.owner].name : scopes.NameOf(decl.scope);
  if (decl.Has(Decl::kIsOutOfLine)) {
    QualifiedName name;
    syntax.ReadName(decl.name_begin, name);
    scope = name.parts[name.parts.size() - 2].name;
  }
  return std::string(tokens.symbols.Spelling(scope)) + "::" + OwnName(decl);
}

std::string Outline::OwnName(const Decl& decl) const {
  const std::string name(tokens.symbols.Spelling(decl.name));
  if (tokens[decl.name_at - 1] == '~') return "~" + name;
  const bool is_word = name.starts_with("operator ") && std::isalpha(name.back()) != 0;
  return decl.name == kConversion || is_word || name.starts_with('"') ? "operator" : name;
}

Index Outline::FindMember(DeclId owner, Symbol name) const {
  const auto found = members.find(PairKey(owner, name));
  return found == members.end() ? 0 : found->second;
}

bool Outline::IsParameterName(const Decl& decl, Index at) const {
  for (Index start = decl.parameters + 1; start < at;) {
    const Index end = syntax.SkipTo(start, ',', tokens.list[decl.parameters].match);
    if (syntax.SkipTo(start, '=', end) == at + 1) return true;
    start = end + 1;
  }
  return false;
}

int Outline::FindTemplateParameter(const Decl& decl, Symbol name, bool& has_default) const {
  for (Index at = decl.begin; at < decl.header_end; at = tokens.After(at)) {
    if (tokens[at] != kTemplate || tokens[at + 1] != '<') continue;
    const Index close = syntax.SkipAngles(at + 1) - 1;
    int place = 0;
    for (at += 2; at < close; ++place) {
      const Index end = syntax.SkipTo(at, ',', close);
      const Index equals = syntax.SkipTo(at, '=', end);
      has_default = equals != end;
      if (tokens[equals - 1] == name && equals - 1 > at) return place;
      at = end + 1;
    }
    at = close;
  }
  return -1;
}

std::vector<ScopeId> NamespacesNamed(const Outline& outline, const QualifiedName& name,
                                     const ScopeSet& visible) {
  const Scopes& scopes = outline.scopes;
  ScopeSet where = name.global ? scopes.Within(Scopes::kGlobal) : visible;
  std::vector<ScopeId> found;
  for (const QualifiedName::Part& part : name.parts) {
    found.clear();
    scopes.Lookup(where, part.name, [&](EntityId id) {
      found.insert(found.end(), scopes[id].namespaces.begin(), scopes[id].namespaces.end());
    });
    where.assign(scopes.size(), false);
    for (const ScopeId scope : found) AddAll(where, scopes.Within(scope));
  }
  return found;
}

}  // namespace kiln::prune
