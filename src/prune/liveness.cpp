// Liveness spreads from the roots along names, until nothing changes. It has two strengths:
//
//   kUsed      code that may run refers to it.
//   kDeclared  only overload resolution may look at it. `os << x` has to weigh
//              operator<<(ostream&, const IValue&), since almost anything converts to an IValue,
//              but if nothing names IValue that operator is hardly ever chosen. Such functions lose
//              their bodies, and a guard notices if one is called after all.
#include "prune/liveness.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "prune/effects.h"
#include "prune/requirements.h"
#include "prune/uses.h"

namespace kiln::prune {
namespace {

enum Level : std::uint8_t { kDead, kDeclared, kUsed };

// What compilers look up for constructs that do not spell it, and what cudafe++ adds for lambdas.
constexpr std::string_view kImplicitInStd =
    "initializer_list type_info align_val_t nothrow_t destroying_delete_t size_t nullptr_t byte "
    "bad_alloc terminate tuple_size tuple_element strong_ordering weak_ordering partial_ordering "
    "coroutine_traits coroutine_handle move forward";
constexpr std::string_view kImplicitCalls = "begin end get";
constexpr std::string_view kImplicitMembers =
    "begin end get value type less equal equivalent greater unordered __impl promise_type "
    "get_return_object get_return_object_on_allocation_failure initial_suspend final_suspend "
    "unhandled_exception return_void return_value yield_value await_transform await_ready "
    "await_suspend await_resume from_address from_promise address";

class Liveness : UseVisitor {
 public:
  Liveness(const Outline& outline, Pass pass, const Strings& variables)
      : outline_(outline),
        variables_(variables),
        tokens_(outline.tokens),
        decls_(outline.decls),
        pass_(pass),
        effects_(FindEffects(outline)),
        levels_(decls_.size()),
        entities_(outline.scopes.entity_count()),
        names_(tokens_.symbols.size()),
        scopes_(outline.scopes.size()) {}

  std::vector<Fate> Run() {
    Survey();
    UseImplicitNames();
    // Uses point backwards, so going backwards settles most of it in one round.
    while (std::exchange(changed_, false)) {
      for (auto id = top_level_.rbegin(); id != top_level_.rend(); ++id) {
        if (levels_[*id] != kUsed) Raise(*id, LevelInNamespace(*id));
        if (levels_[*id] != kDead) RaiseMembers(*id);
      }
    }
    std::vector<Fate> fates(decls_.size(), Fate::kKept);
    for (DeclId id = 0; id < decls_.size(); ++id) {
      if (decls_[id].zone == Zone::kKept || decls_[id].kind == Decl::kBlock) continue;
      if (levels_[id] == kDead) fates[id] = Fate::kDropped;
      if (levels_[id] != kDead && LosesBody(id)) fates[id] = Fate::kHollowed;
    }
    return fates;
  }

 private:
  struct NameState {
    Level member = kDead;
    Level overridable = kDead;  // A live class has a virtual function of this name.
    Level any = kDead;
    std::array<Index, 3> call_horizon{};  // By Level.
    int arguments = 0;                    // The most template arguments that it is given.
    bool is_own_member = false;
    bool used_loosely = false;
    bool is_alias = false;
    bool befriended = false;    // It may have been declared earlier than we know.
    bool on_device = false;     // Some function of this name is; its definition need not say so.
    bool instantiated = false;  // A class of this name is instantiated with all its members.
  };

  struct ScopeState {
    Level associated = kDead;  // It has a live type, so argument-dependent lookup searches it.
    Level visible = kDead;     // Ordinary lookup for an operator searches it.
    Level inside = kDead;      // It has live code.
  };

  void Survey() {
    is_root_.resize(decls_.size());
    for (DeclId id = 0; id < decls_.size(); ++id) {
      const Decl& decl = decls_[id];
      if (decl.kind == Decl::kBlock) continue;
      if (!decl.is_member) top_level_.push_back(id);
      if (decl.kind == Decl::kAlias && !decl.is_member) names_[decl.name].is_alias = true;
      if (decl.Has(Decl::kIsFriend)) names_[decl.name].befriended = true;
      if (decl.Has(Decl::kOnDevice)) names_[decl.name].on_device = true;
      if (decl.Has(Decl::kInstantiates) && !decl.Has(Decl::kIsExtern)) NoteInstantiation(decl);
      const bool has_effect = effects_[id] && !decl.Has(Decl::kInTemplate) &&
                              decl.kind == Decl::kFunction && decl.body != 0;
      const bool emits = EmitsUnasked(decl) && (pass_ == Pass::kHost || effects_[id] ||
                                                decl.Has(Decl::kOnDevice | Decl::kInstantiates));
      is_root_[id] = has_effect || emits ||
                     (decl.kind == Decl::kVariable && !variables_.empty() &&
                      std::ranges::binary_search(variables_, outline_.NameInScope(decl)));
      if (is_root_[id]) is_root_[top_level_.back()] = true;
    }
  }

  void NoteInstantiation(const Decl& decl) {
    if (decl.kind == Decl::kClass) names_[decl.name].instantiated = true;
    for (Index at = decl.begin; decl.kind == Decl::kOpaque && at < decl.end; ++at) {
      names_[tokens_[at]].instantiated = true;
    }
  }

  void UseImplicitNames() {
    level_ = kUsed;
    const auto for_each = [&](std::string_view words, auto use) {
      for (const std::string& word : SplitAny(words)) {
        if (const Symbol name = tokens_.symbols.Find(word); IsName(name)) use(name);
      }
    };
    const Scopes& scopes = outline_.scopes;
    const auto use_entities = [&](Symbol name, auto wanted) {
      for (EntityId id = scopes.FirstNamed(name); id != 0; id = scopes[id].next) {
        if (wanted(scopes[id].scope)) UseEntity(id);
      }
    };
    const Symbol std = tokens_.symbols.Find("std");
    for_each(kImplicitInStd, [&](Symbol name) {
      use_entities(name, [&](ScopeId scope) {
        return scopes.NameOf(scope) == std && scopes.Outermost(scope) == scope;
      });
    });
    for_each(kImplicitCalls, [&](Symbol name) { UseCall(name, tokens_.end); });
    for_each(kImplicitMembers, [&](Symbol name) { UseMember(name); });
    for (const Symbol name : tokens_.pragma_names) {
      use_entities(name, [](ScopeId) { return true; });
      UseMember(name);
      UseName(name, 0);
      UseLoosely(name);
    }
    changed_ = true;
  }

  Level LevelInNamespace(DeclId id) {
    const Decl& decl = decls_[id];
    if (decl.zone == Zone::kKept || decl.kind == Decl::kOpaque || is_root_[id]) return kUsed;
    if (decl.kind == Decl::kEnumeration && !decl.Has(Decl::kIsOutOfLine))
      return LevelOfEnumeration(decl);
    Level level = kUsed;
    Level least = kDead;
    if (decl.Has(Decl::kIsOutOfLine)) {
      level = LevelOfMemberPath(decl);
    } else if (decl.entity != 0) {
      level = entities_[decl.entity];
      if (decl.kind == Decl::kFunction || decl.kind == Decl::kUsingName) {
        const ScopeState& scope = scopes_[decl.scope];
        const bool is_operator = tokens_.symbols.IsOperator(decl.name);
        if (is_operator) level = std::max(level, scope.visible);
        // One declaration stays whatever its parameters: it must be found, and hide what it hid.
        if (outline_.scopes[decl.entity].decls[0] == id) least = std::min(level, kDeclared);
        level =
            std::max(level, std::min(scope.associated, is_operator ? kUsed : LevelOfCalls(decl)));
      }
    }
    if (level <= levels_[id]) return levels_[id];
    return std::max(least, std::min(level, LevelOfRequirements(id)));
  }

  Level LevelOfCalls(const Decl& decl) const {
    const NameState& name = names_[decl.name];
    const Index declared =
        name.befriended ? 0 : decls_[outline_.scopes[decl.entity].decls[0]].begin;
    return name.call_horizon[kUsed] > declared       ? kUsed
           : name.call_horizon[kDeclared] > declared ? kDeclared
                                                     : kDead;
  }

  // How strongly the member `name` of a class called `owner` is asked for by name.
  Level LevelOfMemberName(Symbol owner, Symbol name) const {
    const NameState& state = names_[name];
    if (!state.is_own_member || state.member == kUsed) return state.member;
    const auto own = own_members_.find(PairKey(owner, name));
    return own == own_members_.end() ? state.member : std::max(state.member, own->second);
  }

  Level LevelOfEnumeration(const Decl& decl) const {
    Level level = entities_[decl.entity];
    for (Index at = decl.body; decl.body != 0 && at < decl.end; ++at) {
      if (!IsName(tokens_[at])) continue;
      outline_.scopes.Lookup(outline_.scopes.Within(decl.scope), tokens_[at], [&](EntityId id) {
        const std::vector<DeclId>& declared = outline_.scopes[id].decls;
        if (std::ranges::count(declared, &decl - decls_.data()) != 0)
          level = std::max(level, entities_[id]);
      });
    }
    return level;
  }

  // For `A::B::f`, the weaker of B and f. A is one of its requirements.
  Level LevelOfMemberPath(const Decl& decl) {
    const bool unnamed = decl.Has(Decl::kIsUnnamedMember) || tokens_.symbols.IsOperator(decl.name);
    const NameState& name = names_[decl.name];
    // An enumeration may be reached through its enumerators.
    const bool by_name = !unnamed && decl.kind != Decl::kEnumeration;
    if (by_name && std::max({name.any, name.member, name.overridable}) == kDead &&
        !name.is_own_member)
      return kDead;
    outline_.syntax.ReadName(decl.name_begin, path_);
    Level level = kUsed;
    for (std::size_t part = 1; part + !by_name < path_.parts.size(); ++part) {
      const Symbol member = path_.parts[part].name;
      Level named = LevelOfMemberName(path_.parts[part - 1].name, member);
      // The class may go by another name here.
      if (decl.owner == kNoDecl && names_[path_.parts[part - 1].name].is_alias)
        named = std::max(named, names_[member].any);
      level = std::min(level, std::max(named, names_[member].overridable));
    }
    return level;
  }

  Level LevelOfRequirements(DeclId id) {
    const Decl& decl = decls_[id];
    const bool may_have =
        decl.kind == Decl::kFunction || decl.kind == Decl::kAssertion ||
        decl.Has(Decl::kSpecialises | Decl::kInstantiates | Decl::kIsOutOfLine | Decl::kIsFriend);
    if (!may_have) return kUsed;
    const auto [entry, is_new] = requirements_.try_emplace(id);
    if (is_new) entry->second = RequirementsOf(outline_, decl);
    Level level = decl.kind == Decl::kAssertion || decl.Has(Decl::kIsGuide) ? kDeclared : kUsed;
    for (const Requirement& requirement : entry->second) {
      if (names_[decl.name].arguments > requirement.most_arguments) continue;
      if (names_[decl.name].used_loosely && requirement.only_in_plain_calls) continue;
      Level best = requirement.convertible ? kDeclared : kDead;
      for (const EntityId entity : requirement.any_of) best = std::max(best, entities_[entity]);
      level = std::min(level, best);
    }
    return level;
  }

  void RaiseMembers(DeclId owner) {
    if (decls_[owner].zone == Zone::kKept) return;
    const bool whole = names_[decls_[owner].name].instantiated;
    for (DeclId id = owner + 1; id < decls_[owner].subtree_end; id = decls_[id].subtree_end) {
      const Decl& member = decls_[id];
      if (whole && member.kind == Decl::kClass) names_[member.name].instantiated = true;
      if (levels_[id] < levels_[owner]) {
        if (whole || HoldsRoot(id)) Lift(names_[member.name].member, levels_[owner]);
        if (member.Has(Decl::kIsVirtual)) Lift(names_[member.name].overridable, levels_[owner]);
        Raise(id, std::min(levels_[owner], whole ? kUsed : LevelOfMember(id)));
      }
      if (levels_[id] != kDead) RaiseMembers(id);
    }
  }

  bool HoldsRoot(DeclId id) const {
    for (DeclId inner = id; inner < decls_[id].subtree_end; ++inner) {
      if (is_root_[inner] || decls_[inner].Has(Decl::kForcedOut)) return true;
    }
    return false;
  }

  // Only what can be found by its name alone, and adds nothing to the class's layout, can go.
  Level LevelOfMember(DeclId id) {
    const Decl& member = decls_[id];
    if (member.Has(Decl::kIsConstructor)) return LevelOfRequirements(id);
    if (!IsName(member.name) || member.Has(Decl::kIsUnnamedMember) ||
        tokens_.symbols.IsOperator(member.name))
      return kUsed;
    const NameState& name = names_[member.name];
    if (member.Has(Decl::kIsFriend) && member.kind == Decl::kClass)
      return std::min(LevelOfRequirements(id), kDeclared);
    if (member.Has(Decl::kIsFriend))
      return std::max({name.any, name.member, name.call_horizon[kUsed] != 0 ? kUsed : kDead});
    const Decl& owner = decls_[member.owner];
    const Level level = LevelOfMemberName(owner.name, member.name);
    switch (member.kind) {
      case Decl::kFunction:
        // An overrider need not say that it is one. A vtable needs its body, but not its types.
        if (!member.Has(Decl::kIsVirtual) && !owner.Has(Decl::kHasBases)) return level;
        return std::max(level, std::min(name.overridable, member.body != 0 ? kUsed : kDeclared));
      case Decl::kVariable:
        if (member.Has(Decl::kIsStatic)) return level;
        return IsIndirect(outline_, member.begin, member.end - 1) ? std::max(level, kDeclared)
                                                                  : kUsed;
      case Decl::kAlias:
      case Decl::kClass: return level;
      default: return kUsed;
    }
  }

  bool LosesBody(DeclId id) const {
    const Decl& decl = decls_[id];
    if (decl.kind != Decl::kFunction || decl.body == 0 || decl.zone == Zone::kKept ||
        effects_[id] || decl.Has(Decl::kIsConstexpr | Decl::kDeducesType | Decl::kOnDevice) ||
        names_[decl.name].on_device) {
      return false;
    }
    // A template may call back into the user's code, and launch a kernel from there.
    return levels_[id] == kDeclared || (pass_ == Pass::kDevice && !decl.Has(Decl::kInTemplate));
  }

  void Raise(DeclId id, Level level) {
    if (level <= levels_[id]) return;
    levels_[id] = level_ = level;
    changed_ = true;
    const Decl& decl = decls_[id];
    const bool declares_type =
        decl.kind == Decl::kClass || decl.kind == Decl::kEnumeration || decl.kind == Decl::kOpaque;
    if (declares_type) Lift(scopes_[decl.scope].associated, level);
    if (Lift(scopes_[decl.scope].inside, level))
      UseOperatorsIn(outline_.scopes.VisibleFrom(decl.scope));
    if (is_root_[id] ||
        decl.kind == Decl::kEnumeration) {  // Its other declarations are needed too.
      if (decl.entity != 0) UseEntity(decl.entity);
    }
    if (decl.Has(Decl::kIsOutOfLine) && decl.owner != kNoDecl)
      UseOwnMember(decls_[decl.owner].name, decl.name);
    if (decl.Has(Decl::kIsOutOfLine) && decl.owner == kNoDecl) {
      outline_.syntax.ReadName(decl.name_begin, path_);
      const Symbol owner = path_.parts[path_.parts.size() - 2].name;
      names_[owner].is_alias ? UseMember(decl.name) : UseOwnMember(owner, decl.name);
    }
    if (decl.kind != Decl::kFunction || is_root_[id]) UseName(decl.name, 0);
    UseScanner scanner(outline_, decl, *this);
    if (decl.IsPlainFriendClass(tokens_)) {
      scanner.Scan(decl.begin, decl.header_end);
    } else if (decl.Has(Decl::kIsSplit) && decl.zone != Zone::kKept) {
      scanner.Scan(decl.begin, decl.body);
      scanner.Scan(tokens_.After(decl.body), decl.end);
    } else if (decl.kind == Decl::kFunction && decl.body == 0 && decl.zone != Zone::kKept) {
      ScanPrototype(scanner, decl, level);
    } else {
      scanner.Scan(decl.begin, LosesBody(id) ? decl.body : decl.end);
    }
  }

  // Whoever passes a pointer to a function that is defined elsewhere got it from somewhere else.
  void ScanPrototype(UseScanner& scanner, const Decl& decl, Level level) {
    const Index close = tokens_.list[decl.parameters].match;
    scanner.Scan(decl.begin, decl.parameters + 1);
    for (Index at = decl.parameters + 1, end = 0; at < close; at = end + 1) {
      end = outline_.syntax.SkipTo(at, ',', close);
      level_ = IsIndirect(outline_, at, end) ? kDeclared : level;
      scanner.Scan(at, end);
    }
    level_ = level;
    scanner.Scan(close, decl.end);
  }

  bool Lift(Level& state, Level level) {
    if (level <= state) return false;
    state = level;
    return changed_ = true;
  }

  void UseOperatorsIn(const ScopeSet& set) {
    for (ScopeId scope = 0; scope < set.size(); ++scope) {
      if (set[scope]) Lift(scopes_[scope].visible, level_);
    }
  }

  void UseEntity(EntityId entity) override { Lift(entities_[entity], level_); }
  void UseMember(Symbol name) override { Lift(names_[name].member, level_); }
  void UseOwnMember(Symbol owner, Symbol name) override {
    names_[name].is_own_member = true;
    Lift(own_members_[PairKey(owner, name)], level_);
  }

  void UseCall(Symbol name, Index horizon) override {
    Index& known = names_[name].call_horizon[level_];
    changed_ = changed_ || horizon > known;
    known = std::max(known, horizon);
  }

  void UseName(Symbol name, int arguments) override {
    Lift(names_[name].any, level_);
    changed_ = changed_ || arguments > names_[name].arguments;
    names_[name].arguments = std::max(names_[name].arguments, arguments);
  }

  void UseLoosely(Symbol name) override {
    changed_ = !std::exchange(names_[name].used_loosely, true) || changed_;
  }
  void SetConstantOnly(bool constant) override {
    if (constant) outer_level_ = level_;
    level_ = constant ? kDeclared : outer_level_;
  }
  void UseNamespace(ScopeId scope) override { UseOperatorsIn(outline_.scopes.Within(scope)); }

  const Outline& outline_;
  const Strings& variables_;
  const Tokens& tokens_;
  const std::vector<Decl>& decls_;
  Pass pass_;
  std::vector<bool> effects_;
  std::vector<bool> is_root_;
  std::vector<DeclId> top_level_;
  std::unordered_map<DeclId, std::vector<Requirement>> requirements_;
  QualifiedName path_;

  std::vector<Level> levels_;
  std::vector<Level> entities_;
  std::vector<NameState> names_;
  std::unordered_map<std::uint64_t, Level> own_members_;  // By the names of class and member.
  std::vector<ScopeState> scopes_;
  Level level_ = kDead;  // Of the code whose uses are being visited.
  Level outer_level_ = kDead;
  bool changed_ = false;
};

}  // namespace

std::vector<Fate> DecideFates(const Outline& outline, Pass pass, const Strings& variables) {
  return Liveness(outline, pass, variables).Run();
}

}  // namespace kiln::prune
