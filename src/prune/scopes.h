#pragma once

#include <cstdint>
#include <vector>

#include "prune/symbols.h"

namespace kiln::prune {

using ScopeId = std::uint32_t;
using EntityId = std::uint32_t;  // 0 is none.
using DeclId = std::uint32_t;
inline constexpr DeclId kNoDecl = ~DeclId{0};

// A set of namespaces, by ScopeId.
using ScopeSet = std::vector<bool>;

// All that one namespace declares under one name.
struct Entity {
  Symbol name = kEnd;
  ScopeId scope = 0;
  EntityId next = 0;           // With the same name.
  bool is_type = false;        // Or may be one.
  bool is_only_class = false;  // And not a template.
  std::vector<DeclId> decls;
  std::vector<ScopeId> namespaces;  // What it names, if it is a namespace or an alias of one.
};

// The namespaces of a translation unit. Lookup here finds at least what the compiler's does: it
// takes no account of order or hiding, and inline and unnamed namespaces are one with their parent.
class Scopes {
 public:
  static constexpr ScopeId kGlobal = 0;

  explicit Scopes(std::size_t symbol_count);

  ScopeId OpenNamespace(ScopeId parent, Symbol name, bool is_inline);
  void AddUsingDirective(ScopeId scope, ScopeId nominated);
  EntityId Declare(ScopeId scope, Symbol name);

  std::size_t size() const { return scopes_.size(); }
  std::size_t entity_count() const { return entities_.size(); }
  Entity& operator[](EntityId id) { return entities_[id]; }
  const Entity& operator[](EntityId id) const { return entities_[id]; }
  Symbol NameOf(ScopeId scope) const { return scopes_[scope].name; }
  // The inline namespaces that were made one with it.
  const std::vector<Symbol>& InlineNames(ScopeId scope) const { return scopes_[scope].inlined; }
  ScopeId Outermost(ScopeId scope) const;  // The one around it that is just inside the global one.

  // Where `scope::name` looks, and where a plain name looks from inside `scope`.
  const ScopeSet& Within(ScopeId scope) const;
  const ScopeSet& VisibleFrom(ScopeId scope) const;

  EntityId FirstNamed(Symbol name) const { return first_named_[name]; }
  template <typename Visit>
  void Lookup(const ScopeSet& where, Symbol name, Visit visit) const {
    for (EntityId id = first_named_[name]; id != 0; id = entities_[id].next) {
      if (where[entities_[id].scope]) visit(id);
    }
  }

 private:
  struct Scope {
    ScopeId parent = kGlobal;
    Symbol name = kEnd;
    std::vector<ScopeId> nominated;
    std::vector<Symbol> inlined;
    mutable ScopeSet within;  // Both are worked out on demand.
    mutable ScopeSet visible;
  };

  void Forget();
  void AddWithin(ScopeId scope, ScopeSet& set) const;

  std::vector<Scope> scopes_;
  std::vector<Entity> entities_;
  std::vector<EntityId> first_named_;
};

void AddAll(ScopeSet& set, const ScopeSet& more);

}  // namespace kiln::prune
