#pragma once

#include <unordered_map>
#include <vector>

#include "prune/declaration.h"

namespace kiln::prune {

inline std::uint64_t PairKey(std::uint64_t a, std::uint32_t b) { return a << 32 | b; }

// The declarations of a translation unit in their order, each before those inside it.
struct Outline {
  explicit Outline(const Tokens& tokens);

  const Tokens& tokens;
  Syntax syntax;
  Scopes scopes;
  std::vector<Decl> decls;
  // Where a class first declares a name, by PairKey(class, name).
  std::unordered_map<std::uint64_t, Index> members;
  bool understood =
      true;  // False if a namespace is opened or named in a way that we cannot follow.
  ScopeSet everywhere;

  // Where the plain names in a declaration are looked up.
  const ScopeSet& VisibleFrom(const Decl& decl) const {
    return decl.Has(Decl::kScopeUnknown) ? everywhere : scopes.VisibleFrom(decl.scope);
  }
  // "scope::name", with only the innermost class or namespace.
  std::string NameInScope(const Decl& decl) const;
  // As Pruned::dropped_bodies spells it.
  std::string OwnName(const Decl& decl) const;
  Index FindMember(DeclId owner, Symbol name) const;  // 0 if it declares no such member.
  // Whether the name at `at` ends a parameter of `decl`, before any default argument.
  bool IsParameterName(const Decl& decl, Index at) const;
  // The place of `name` among the template parameters of `decl`, or -1.
  int FindTemplateParameter(const Decl& decl, Symbol name, bool& has_default) const;
};

// Every namespace that `name` may stand for, where the namespaces in `visible` are searched.
std::vector<ScopeId> NamespacesNamed(const Outline& outline, const QualifiedName& name,
                                     const ScopeSet& visible);

}  // namespace kiln::prune
