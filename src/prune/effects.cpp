#include "prune/effects.h"

#include <algorithm>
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

// How a declaration leads to an effect.
enum Reach : std::uint8_t {
  kNever,
  // Only through argument-dependent lookup. Thrust dispatches that way, by such common names that
  // this holds for nearly all of it, thrust::complex included. Another library is therefore taken
  // to reach the effect only by calling such a function, not by naming such a class.
  kByArguments,
  kByName,
};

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
    ForEachTopLevel([&](DeclId id) {
      for (DeclId inner = id; inner < outline_.decls[id].subtree_end; ++inner) {
        if (IsEffect(outline_.decls[inner])) Mark(id, kByName);
      }
    });
    while (std::exchange(changed_, false)) {
      ForEachTopLevel([&](DeclId id) {
        if (decls_[id] != kByName) Mark(id, ReachOf(outline_.decls[id]));
      });
    }
    return {decls_.begin(), decls_.end()};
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

  void Mark(DeclId id, Reach reach) {
    if (reach <= decls_[id]) return;
    changed_ = true;
    const Decl& decl = outline_.decls[id];
    std::fill(decls_.begin() + id, decls_.begin() + decl.subtree_end, reach);
    const auto mark = [&](EntityId entity) {
      entities_[entity] = std::max(entities_[entity], reach);
      names_[outline_.scopes[entity].name] = 1;
    };
    if (decl.entity != 0) mark(decl.entity);
    if (decl.Has(Decl::kIsOutOfLine)) {
      outline_.scopes.Lookup(outline_.scopes.Within(decl.scope), outline_.tokens[decl.name_begin],
                             mark);
    }
  }

  Reach ReachOf(const Decl& decl) {
    if (decl.kind == Decl::kFunction && decl.body == 0) return kNever;
    // What a specialisation is for is named by whoever uses it.
    const bool specialises = decl.kind == Decl::kClass && decl.Has(Decl::kSpecialises);
    QualifiedName name;
    if (specialises) outline_.syntax.ReadName(decl.name_begin, name);
    const Index begin = specialises ? name.end : decl.begin;
    Index mention = begin;
    while (mention < decl.end && names_[outline_.tokens[mention]] == 0) ++mention;
    if (mention == decl.end) return kNever;
    reach_ = kNever;
    library_ = outline_.scopes.Outermost(decl.scope);
    UseScanner(outline_, decl, *this).Scan(begin, decl.end);
    return reach_;
  }

  bool IsInSameLibrary(EntityId entity) const {
    return outline_.scopes.Outermost(outline_.scopes[entity].scope) == library_;
  }

  void UseEntity(EntityId entity, Mention /*mention*/) override {
    if (entities_[entity] == kByName || !outline_.scopes[entity].is_type ||
        IsInSameLibrary(entity)) {
      reach_ = std::max(reach_, entities_[entity]);
    }
  }

  // To call another library's function by its arguments, one has to name that library's types.
  void UseCall(Symbol name, Index /*horizon*/) override {
    for (EntityId id = outline_.scopes.FirstNamed(name); id != 0; id = outline_.scopes[id].next) {
      if (entities_[id] != kNever && !outline_.scopes[id].is_type && IsInSameLibrary(id)) {
        reach_ = std::max(reach_, kByArguments);
      }
    }
  }

  const Outline& outline_;
  std::vector<Reach> decls_;
  std::vector<Reach> entities_;
  std::vector<std::uint8_t> names_;
  ScopeId library_ = 0;
  Reach reach_ = kNever;
  bool changed_ = false;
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
