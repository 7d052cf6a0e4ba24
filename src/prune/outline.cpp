#include "prune/outline.h"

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
    for (const ScopeId target :
         NamespacesNamed(outline_, name_, outline_.scopes.VisibleFrom(decl.scope))) {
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
    if (decl.kind != Decl::kOpaque && decl.kind != Decl::kUsingName &&
        decl.name_at > decl.name_begin) {
      ResolveQualifier(decl);
    }
    if (IsName(decl.name) && !decl.Has(Decl::kIsOutOfLine)) decl.entity = Declare(id, decl.name);
    if (decl.kind == Decl::kEnumeration && decl.body != 0 && !decl.Has(Decl::kIsOutOfLine)) {
      DeclareEnumerators(id);
    }
    ReadMembers(id);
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
  void ResolveQualifier(Decl& decl) {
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
        if (part + 2 == name_.parts.size()) decl.owner = OnlyDefinition(decl.scope, name);
        return;
      }
      if (other || found.size() > 1) decl.zone = Zone::kKept;
      decl.scope = found[0];
    }
  }

  // The class of that name, unless it has specialisations or the name is an alias.
  DeclId OnlyDefinition(ScopeId scope, Symbol name) const {
    DeclId found = kNoDecl;
    int count = 0;
    outline_.scopes.Lookup(outline_.scopes.Within(scope), name, [&](EntityId entity) {
      for (const DeclId id : outline_.scopes[entity].decls) {
        if (decls_[id].kind != Decl::kClass) count += 2;
        if (!decls_[id].Has(Decl::kIsSplit)) continue;
        found = id;
        ++count;
      }
    });
    return count == 1 ? found : kNoDecl;
  }

  void DeclareEnumerators(DeclId id) {
    const Decl& decl = decls_[id];
    Index key = decl.begin;
    while (tokens_[key] != kEnum) ++key;
    if (tokens_[key + 1] == kClassKey) return;
    for (Index at = decl.body + 1; at < tokens_.list[decl.body].match; at = tokens_.After(at)) {
      if (!IsName(tokens_[at]) || (at != decl.body + 1 && tokens_[at - 1] != ',')) continue;
      Declare(id, tokens_[at]);
      outline_.syntax.Learn(tokens_[at], Syntax::kValueName);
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
};

}  // namespace

Outline::Outline(const Tokens& tokens)
    : tokens(tokens), syntax(tokens), scopes(tokens.symbols.size()) {
  decls.reserve(tokens.end / 16);
  OutlineReader(*this).ReadNamespaceBody(1, tokens.end, Scopes::kGlobal, 0);
}

std::string Outline::NameInScope(const Decl& decl) const {
  Symbol scope = decl.is_member ? decls[decl.owner].name : scopes.NameOf(decl.scope);
  if (decl.Has(Decl::kIsOutOfLine)) {
    QualifiedName name;
    syntax.ReadName(decl.name_begin, name);
    scope = name.parts[name.parts.size() - 2].name;
  }
  const char* joint = tokens[decl.name_at - 1] == '~' ? "::~" : "::";
  return std::string(tokens.symbols.Spelling(scope))
      .append(joint)
      .append(tokens.symbols.Spelling(decl.name));
}

Index Outline::FindMember(DeclId owner, Symbol name) const {
  const auto found = members.find(PairKey(owner, name));
  return found == members.end() ? 0 : found->second;
}

Index Outline::EndOfOutermost(const Decl& decl) const {
  return decl.is_member ? EndOfOutermost(decls[decl.owner]) : decl.end;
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
