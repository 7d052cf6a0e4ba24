#include "prune/effects.h"

#include <algorithm>
#include <set>
#include <string>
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

// Finds the templates whose instantiation is itself an effect.
class SourceFinder {
 public:
  explicit SourceFinder(const Outline& outline) : outline_(outline) {}

  // To be asked in the order of the text.
  Effect EffectOf(const Decl& decl) {
    if (!decl.Has(Decl::kInTemplate)) return Effect::kNone;
    if (decl.Has(Decl::kForcedOut) || Registers(decl) || InjectsFriend(decl)) {
      return Effect::kRegistration;
    }
    const bool is_gpu_data = decl.Has(Decl::kOnDevice) && DefinesVariable(decl);
    return decl.Has(Decl::kIsKernel) || is_gpu_data ? Effect::kGpuCode : Effect::kNone;
  }

 private:
  bool Registers(const Decl& decl) {
    if (decl.kind == Decl::kOpaque) {
      return !decl.is_member || (decl.Has(Decl::kIsStatic) && decl.Has(Decl::kIsInline));
    }
    if (decl.kind != Decl::kVariable) return false;
    if (decl.is_member && decl.Has(Decl::kIsStatic) && decl.Has(Decl::kHasInitialiser)) {
      initialised_.insert(outline_.NameInScope(decl));
    }
    // Outside its class, a constant may only give storage to one that is set inside it.
    return MayRunCodeAtLoad(decl) &&
           !(decl.Has(Decl::kIsOutOfLine) && !decl.Has(Decl::kHasInitialiser) &&
             initialised_.contains(outline_.NameInScope(decl)));
  }

  // One class declares `friend auto f(Key)`, and another defines it by being instantiated. A trait
  // can tell whether that has happened.
  bool InjectsFriend(const Decl& decl) {
    if (decl.kind != Decl::kFunction || !decl.Has(Decl::kIsFriend) ||
        !decl.Has(Decl::kDeducesType) || outline_.tokens.symbols.IsOperator(decl.name)) {
      return false;
    }
    if (decl.body == 0) undefined_friends_.insert(decl.name);
    return decl.body != 0 && undefined_friends_.contains(decl.name);
  }

  const Outline& outline_;
  std::set<std::string> initialised_;
  std::set<Symbol> undefined_friends_;
};

// A class is taken whole, so the names of members need not be followed: to get at a member, some
// declaration on the way has to name the class.
class EffectFinder : UseVisitor {
 public:
  explicit EffectFinder(const Outline& outline)
      : outline_(outline),
        decls_(outline.decls.size()),
        entities_(outline.scopes.entity_count()),
        in_opaque_(outline.tokens.symbols.size()),
        is_marked_(outline.tokens.symbols.size()) {
    for (DeclId id = 0; id < outline.decls.size();) {
      const Decl& decl = outline.decls[id];
      if (decl.kind != Decl::kBlock && decl.zone != Zone::kStandard) top_level_.push_back(id);
      id = decl.kind == Decl::kBlock ? id + 1 : decl.subtree_end;
    }
    // A library can mention the user's templates too, but only those that come before it.
    while (!top_level_.empty() && outline.decls[top_level_.back()].zone == Zone::kKept) {
      top_level_.pop_back();
    }
  }

  std::vector<Effect> Run() {
    SourceFinder sources(outline_);
    for (const DeclId id : top_level_) {
      for (DeclId inner = id; inner < outline_.decls[id].subtree_end; ++inner) {
        Mark(id, sources.EffectOf(outline_.decls[inner]));
      }
    }
    while (std::exchange(changed_, false)) {
      for (const DeclId id : top_level_) {
        if (decls_[id] != Effect::kRegistration) Mark(id, ReachOf(outline_.decls[id]));
      }
    }
    return std::move(decls_);
  }

 private:
  void Mark(DeclId id, Effect effect) {
    if (effect <= decls_[id]) return;
    changed_ = true;
    const Decl& decl = outline_.decls[id];
    const Tokens& tokens = outline_.tokens;
    std::fill(decls_.begin() + id, decls_.begin() + decl.subtree_end, effect);
    const auto mark = [&](EntityId entity) {
      entities_[entity] = std::max(entities_[entity], effect);
      is_marked_[outline_.scopes[entity].name] = 1;
    };
    if (decl.entity != 0) mark(decl.entity);
    const auto mark_class = [&](EntityId entity) {
      mark(entity);
      if (effect != Effect::kRegistration) return;
      // Any of its members may be what mentions the variable.
      for (const DeclId owner : outline_.scopes[entity].decls) Mark(owner, effect);
    };
    if (decl.Has(Decl::kIsOutOfLine)) {
      outline_.scopes.Lookup(outline_.scopes.Within(decl.scope), tokens[decl.name_begin],
                             mark_class);
    }
    for (Index at = decl.begin; decl.kind == Decl::kOpaque && at < decl.end;
         at = tokens.After(at)) {
      if (!IsName(tokens[at]) || tokens[at + 1] == kScope) continue;
      in_opaque_[tokens[at]] = std::max(in_opaque_[tokens[at]], effect);
      is_marked_[tokens[at]] = 1;
    }
    if (effect == Effect::kRegistration && IsCalledUnnamed(decl)) {
      for (const DeclId other : top_level_) {
        std::fill(decls_.begin() + other, decls_.begin() + outline_.decls[other].subtree_end,
                  effect);
      }
    }
  }

  // Then any declaration may be one that instantiates it.
  bool IsCalledUnnamed(const Decl& decl) const {
    if (!decl.Has(Decl::kInTemplate)) return false;
    if (decl.kind != Decl::kFunction || decl.Has(Decl::kIsOutOfLine)) {
      return decl.kind != Decl::kOpaque && decl.Has(Decl::kScopeUnknown);
    }
    const std::string_view name = outline_.tokens.symbols.Spelling(decl.name);
    return name.starts_with("operator ") || name == "begin" || name == "end" || name == "get";
  }

  Effect ReachOf(const Decl& decl) {
    // What a specialisation is for is named by whoever uses it.
    const bool specialises = decl.kind == Decl::kClass && decl.Has(Decl::kSpecialises);
    QualifiedName name;
    if (specialises) outline_.syntax.ReadName(decl.name_begin, name);
    const Index begin = specialises ? name.end : decl.begin;
    Index mention = begin;
    while (mention < decl.end && is_marked_[outline_.tokens[mention]] == 0) ++mention;
    if (mention == decl.end) return Effect::kNone;
    reach_ = Effect::kNone;
    library_ = outline_.scopes.Outermost(decl.scope);
    UseScanner(outline_, decl, *this).Scan(begin, decl.end);
    // Otherwise the C library's `sin` would reach whatever Thrust's does.
    const bool only_declares = decl.kind == Decl::kFunction && decl.body == 0;
    const bool is_bystander = only_declares || decl.zone == Zone::kKept;
    return is_bystander && reach_ == Effect::kGpuCodeByArguments ? Effect::kNone : reach_;
  }

  bool IsInSameLibrary(EntityId entity) const {
    return outline_.scopes.Outermost(outline_.scopes[entity].scope) == library_;
  }

  void UseEntity(EntityId entity, Mention /*mention*/) override {
    if (entities_[entity] >= Effect::kGpuCode || !outline_.scopes[entity].is_type ||
        IsInSameLibrary(entity)) {
      reach_ = std::max(reach_, entities_[entity]);
    }
  }

  void UseName(Symbol name, int /*arguments*/) override {
    reach_ = std::max(reach_, in_opaque_[name]);
  }

  void UseCall(Symbol name) override {
    for (EntityId id = outline_.scopes.FirstNamed(name); id != 0; id = outline_.scopes[id].next) {
      if (entities_[id] == Effect::kNone || outline_.scopes[id].is_type) continue;
      if (entities_[id] == Effect::kRegistration) reach_ = Effect::kRegistration;
      if (IsInSameLibrary(id)) reach_ = std::max(reach_, Effect::kGpuCodeByArguments);
    }
  }

  const Outline& outline_;
  std::vector<DeclId> top_level_;  // The standard library is trusted to have no effects.
  std::vector<Effect> decls_;
  std::vector<Effect> entities_;
  std::vector<Effect> in_opaque_;  // By name: what may be declared where we could not read.
  std::vector<std::uint8_t> is_marked_;
  ScopeId library_ = 0;
  Effect reach_ = Effect::kNone;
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

std::vector<Effect> FindEffects(const Outline& outline) { return EffectFinder(outline).Run(); }

}  // namespace kiln::prune
