#include "prune/effects.h"

#include <utility>

#include "prune/uses.h"

namespace kiln::prune {
namespace {

bool DefinesVariable(const Decl& decl) {
  if (decl.kind != Decl::kVariable) return false;
  if (decl.is_member)
    return decl.Has(Decl::kIsStatic) && decl.Has(Decl::kIsInline | Decl::kIsConstexpr);
  const bool only_declares = decl.Has(Decl::kIsExtern | Decl::kInstantiates) ||
                             (decl.Has(Decl::kSpecialises) && decl.Has(Decl::kIsOutOfLine) &&
                              !decl.Has(Decl::kIsTemplate));
  return decl.Has(Decl::kHasInitialiser) || !only_declares;
}

bool MayRunCodeAtLoad(const Decl& decl) {
  return DefinesVariable(decl) && !decl.Has(Decl::kIsConstexpr | Decl::kIsPlainData);
}

bool IsEffect(const Decl& decl) {
  if (decl.zone != Zone::kLibrary || !decl.Has(Decl::kInTemplate)) return false;
  // Without an initialiser, a constant outside its class only gives storage to one inside it.
  const bool is_storage = decl.Has(Decl::kIsConst) && !decl.Has(Decl::kHasInitialiser);
  return decl.Has(Decl::kIsKernel) || (MayRunCodeAtLoad(decl) && !is_storage);
}

// A class is taken whole, so the names of members need not be followed: to get at a member, some
// declaration on the way has to name the class.
class EffectFinder : UseVisitor {
 public:
  explicit EffectFinder(const Outline& outline)
      : outline_(outline),
        decls_(outline.decls.size()),
        entities_(outline.scopes.entity_count()),
        names_(outline.tokens.symbols.size()) {}

  std::vector<bool> Run() {
    bool changed = false;
    ForEachTopLevel([&](DeclId id) {
      for (DeclId inner = id; inner < outline_.decls[id].subtree_end; ++inner) {
        if (IsEffect(outline_.decls[inner])) changed = Mark(id);
      }
    });
    while (std::exchange(changed, false)) {
      ForEachTopLevel([&](DeclId id) {
        if (!decls_[id] && Reaches(outline_.decls[id])) changed = Mark(id);
      });
    }
    return std::move(decls_);
  }

 private:
  template <typename Visit>
  void ForEachTopLevel(Visit visit) const {
    for (DeclId id = 0; id < outline_.decls.size();) {
      const Decl& decl = outline_.decls[id];
      if (decl.kind != Decl::kBlock && decl.zone == Zone::kLibrary) visit(id);
      id = decl.kind == Decl::kBlock ? id + 1 : decl.subtree_end;
    }
  }

  bool Mark(DeclId id) {
    const Decl& decl = outline_.decls[id];
    for (DeclId inner = id; inner < decl.subtree_end; ++inner) decls_[inner] = true;
    const auto mark = [&](EntityId entity) {
      entities_[entity] = names_[outline_.scopes[entity].name] = 1;
    };
    if (decl.entity != 0) mark(decl.entity);
    if (decl.Has(Decl::kIsOutOfLine)) {
      outline_.scopes.Lookup(outline_.scopes.VisibleFrom(decl.scope),
                             outline_.tokens[decl.name_begin], mark);
    }
    return true;
  }

  bool Reaches(const Decl& decl) {
    if (decl.kind == Decl::kFunction && decl.body == 0) return false;
    // What a specialisation is for is named by whoever uses it.
    const bool specialises = decl.kind == Decl::kClass && decl.Has(Decl::kSpecialises);
    QualifiedName name;
    if (specialises) outline_.syntax.ReadName(decl.name_begin, name);
    const Index begin = specialises ? name.end : decl.begin;
    bool mentioned = false;
    for (Index at = begin; at < decl.end && !mentioned; ++at)
      mentioned = names_[outline_.tokens[at]] != 0;
    if (!mentioned) return false;
    reached_ = false;
    library_ = outline_.scopes.Outermost(decl.scope);
    UseScanner(outline_, decl, *this).Scan(begin, decl.end);
    return reached_;
  }

  void UseEntity(EntityId entity, Mention /*mention*/) override {
    reached_ = reached_ || entities_[entity] != 0;
  }

  // To call another library's function by its arguments, one has to name that library's types.
  void UseCall(Symbol name, Index /*horizon*/) override {
    for (EntityId id = outline_.scopes.FirstNamed(name); id != 0; id = outline_.scopes[id].next) {
      if (outline_.scopes.Outermost(outline_.scopes[id].scope) == library_)
        UseEntity(id, Mention::kPlain);
    }
  }

  const Outline& outline_;
  std::vector<bool> decls_;
  std::vector<std::uint8_t> entities_;
  std::vector<std::uint8_t> names_;
  ScopeId library_ = 0;
  bool reached_ = false;
};

}  // namespace

bool EmitsUnasked(const Decl& decl) {
  if (decl.Has(Decl::kInstantiates)) return !decl.Has(Decl::kIsExtern);
  if (decl.Has(Decl::kInTemplate)) return false;
  if (decl.Has(Decl::kForcedOut)) return true;
  if (decl.kind == Decl::kFunction) {
    if (decl.Has(Decl::kIsKernel)) return true;
    const bool defines = decl.body != 0 || decl.Has(Decl::kIsDefaulted);
    return defines && !decl.is_member &&
           !decl.Has(Decl::kIsInline | Decl::kIsStatic | Decl::kIsConstexpr);
  }
  if (!DefinesVariable(decl)) return false;
  const bool is_exported =
      decl.Has(Decl::kIsExtern) ||
      !decl.Has(Decl::kIsInline | Decl::kIsStatic | Decl::kIsConst | Decl::kIsConstexpr);
  return is_exported || decl.Has(Decl::kOnDevice) || MayRunCodeAtLoad(decl);
}

std::vector<bool> FindEffects(const Outline& outline) { return EffectFinder(outline).Run(); }

}  // namespace kiln::prune
