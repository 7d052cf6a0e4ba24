#include "prune/scopes.h"

#include <algorithm>

namespace kiln::prune {

Scopes::Scopes(std::size_t symbol_count) : scopes_(1), entities_(1), first_named_(symbol_count) {}

ScopeId Scopes::OpenNamespace(ScopeId parent, Symbol name, bool is_inline) {
  if (name == kEnd) return parent;
  std::vector<ScopeId>& named = entities_[Declare(parent, name)].namespaces;
  if (!named.empty()) return named[0];
  named.push_back(is_inline ? parent : scopes_.size());
  if (is_inline) {
    scopes_[parent].inlined.push_back(name);
  } else {
    scopes_.push_back({parent, name});
    Forget();
  }
  return named[0];
}

void Scopes::AddUsingDirective(ScopeId scope, ScopeId nominated) {
  std::vector<ScopeId>& list = scopes_[scope].nominated;
  if (std::ranges::find(list, nominated) != list.end()) return;
  list.push_back(nominated);
  Forget();
}

EntityId Scopes::Declare(ScopeId scope, Symbol name) {
  for (EntityId id = first_named_[name]; id != 0; id = entities_[id].next) {
    if (entities_[id].scope == scope) return id;
  }
  entities_.push_back({name, scope, first_named_[name]});
  return first_named_[name] = entities_.size() - 1;
}

ScopeId Scopes::Outermost(ScopeId scope) const {
  while (scopes_[scope].parent != kGlobal) scope = scopes_[scope].parent;
  return scope;
}

void Scopes::Forget() {
  for (const Scope& scope : scopes_) {
    scope.within.clear();
    scope.visible.clear();
  }
}

void Scopes::AddWithin(ScopeId scope, ScopeSet& set) const {
  for (std::vector<ScopeId> pending = {scope}; !pending.empty();) {
    const ScopeId next = pending.back();
    pending.pop_back();
    if (set[next]) continue;
    set[next] = true;
    pending.insert(pending.end(), scopes_[next].nominated.begin(), scopes_[next].nominated.end());
  }
}

const ScopeSet& Scopes::Within(ScopeId scope) const {
  ScopeSet& set = scopes_[scope].within;
  if (set.empty()) {
    set.resize(size());
    AddWithin(scope, set);
  }
  return set;
}

const ScopeSet& Scopes::VisibleFrom(ScopeId scope) const {
  ScopeSet& set = scopes_[scope].visible;
  if (set.empty()) {
    set.resize(size());
    for (ScopeId at = scope; at != kGlobal; at = scopes_[at].parent) AddWithin(at, set);
    AddWithin(kGlobal, set);
  }
  return set;
}

void AddAll(ScopeSet& set, const ScopeSet& more) {
  for (std::size_t i = 0; i < more.size(); ++i) {
    if (more[i]) set[i] = true;
  }
}

}  // namespace kiln::prune
