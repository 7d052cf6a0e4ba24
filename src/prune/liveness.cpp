// Each declaration's level follows from what is in demand, and a declaration whose level rises adds
// its uses to the demand. That goes round until nothing changes.
#include "prune/liveness.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "prune/calls.h"
#include "prune/demand.h"
#include "prune/requirements.h"
#include "prune/survey.h"

namespace kiln::prune {
namespace {

// What a class's level allows of members that are asked for by name.
Level ForMembers(Level level) { return level == kHeld ? kUsed : level; }

class Liveness {
 public:
  Liveness(const Outline& outline, const PruneOptions& options)
      : outline_(outline),
        tokens_(outline.tokens),
        decls_(outline.decls),
        options_(options),
        survey_(outline, options),
        demand_(outline, options.depth),
        calls_(outline, survey_, demand_),
        levels_(decls_.size()) {}

  std::vector<Fate> Run() {
    demand_.UseWhatCompilersAssume();
    RootFriendsDeclaredOutside();
    // Uses point backwards, so going backwards settles most of it in one round.
    while (demand_.TakeChanged()) {
      for (auto id = survey_.top_level.rbegin(); id != survey_.top_level.rend(); ++id) {
        if (levels_[*id] != kUsed) Raise(*id, LevelInNamespace(*id));
        if (levels_[*id] != kDead) RaiseMembers(*id);
      }
    }
    std::vector<Fate> fates(decls_.size());
    for (DeclId id = 0; id < decls_.size(); ++id) fates[id] = FateOf(id);
    return fates;
  }

 private:
  bool IsOperator(const Decl& decl) const { return tokens_.symbols.IsOperator(decl.name); }

  // An inline function that a namespace only declares may have its body in a class, as a friend. A
  // call then needs that class without naming it.
  void RootFriendsDeclaredOutside() {
    std::unordered_set<std::uint64_t> lack_body;
    const auto has_body = [&](DeclId id) { return decls_[id].body != 0; };
    for (const Decl& decl : decls_) {
      if (decl.kind == Decl::kFunction && !decl.is_member && decl.entity != 0 && decl.body == 0 &&
          decl.Has(Decl::kIsInline) &&
          std::ranges::none_of(outline_.scopes[decl.entity].decls, has_body)) {
        lack_body.insert(PairKey(decl.scope, decl.name));
      }
    }
    for (DeclId id = 0; id < decls_.size(); ++id) {
      const Decl& decl = decls_[id];
      if (decl.kind == Decl::kFunction && decl.is_member && decl.Has(Decl::kIsFriend) &&
          has_body(id) && lack_body.contains(PairKey(decl.scope, decl.name))) {
        survey_.roots[id] = true;
        survey_.roots[decl.owner] = true;
      }
    }
  }

  Level LevelInNamespace(DeclId id) {
    const Decl& decl = decls_[id];
    if (decl.zone == Zone::kKept || decl.kind == Decl::kOpaque || survey_.roots[id]) return kUsed;
    if (decl.Has(Decl::kIsOutOfLine)) return LevelOutOfLine(id);
    if (decl.kind == Decl::kEnumeration) return LevelOfEnumeration(id);
    Level level = decl.entity == 0 ? kUsed : demand_.entities[decl.entity];
    Level least = kDead;
    const Demand::Name& name = demand_.names[decl.name];
    if (decl.MayHaveCLinkage() && (decl.kind == Decl::kFunction || decl.kind == Decl::kVariable)) {
      level = std::max(level, name.any);
    }
    if (decl.entity != 0 && (decl.kind == Decl::kFunction || decl.kind == Decl::kUsingName)) {
      const Demand::Namespace& scope = demand_.namespaces[decl.scope];
      if (IsOperator(decl)) level = std::max(level, scope.visible);
      // One declaration stays whatever its parameters: it must be found, and hide what it hid.
      if (outline_.scopes[decl.entity].decls[0] == id) least = std::min(level, kDeclared);
      const bool is_visible = level > kDeclared;
      level = std::max(level, std::min(scope.inside, IsOperator(decl) ? kUsed : name.called));
      if (level > std::max(levels_[id], kDeclared) && calls_.LacksArgument(id, is_visible))
        level = kDeclared;
    }
    if (level <= levels_[id]) return levels_[id];
    level = calls_.IfCallable(decl, level);
    return std::max(least, std::min(level, LevelOfRequirements(id)));
  }

  Level LevelOfEnumeration(DeclId id) const {
    const Decl& decl = decls_[id];
    Level level = demand_.entities[decl.entity];
    for (Index at = decl.body; decl.body != 0 && at < decl.end; ++at) {
      if (!IsName(tokens_[at])) continue;
      outline_.scopes.Lookup(outline_.scopes.Within(decl.scope), tokens_[at], [&](EntityId entity) {
        if (std::ranges::count(outline_.scopes[entity].decls, id) != 0) {
          level = std::max(level, demand_.entities[entity]);
        }
      });
    }
    return level;
  }

  // For `A::B::f`: A is its first requirement, and B and f go by name.
  Level LevelOutOfLine(DeclId id) {
    const Decl& decl = decls_[id];
    // An enumeration may be reached through its enumerators.
    const bool by_name =
        !decl.Has(Decl::kIsUnnamedMember) && !IsOperator(decl) && decl.kind != Decl::kEnumeration;
    const Demand::Name& name = demand_.names[decl.name];
    if (by_name && std::max({name.any, name.member, name.overridable}) == kDead &&
        !name.is_own_member)
      return kDead;
    Level level = LevelOfRequirements(id);
    if (level == kDead) return kDead;
    const Level owner = LevelOfOwner(id);
    if (NeedsAnObjectOfItsOwn(decl) && owner == kHeld) level = kDeclared;
    outline_.syntax.ReadName(decl.name_begin, path_);
    for (std::size_t part = 1; part + !by_name < path_.parts.size(); ++part) {
      const Symbol outer = path_.parts[part - 1].name;
      const Demand::Name& inner = demand_.names[path_.parts[part].name];
      const Level in_vtable = std::min(inner.overridable, owner == kUsed ? kUsed : kDeclared);
      // The class may go by another name there.
      const Level renamed = decl.IsExternTemplate() ? inner.any : kDead;
      Level named = demand_.OfMember(outer, path_.parts[part].name);
      if (part + 1 == path_.parts.size()) named = calls_.IfCallable(decl, named);
      level = std::min(level, std::max({named, in_vtable, renamed}));
    }
    return level;
  }

  Level LevelOfOwner(DeclId id) {
    const std::vector<Requirement>& requirements = Requirements(id);
    return !requirements.empty() && requirements[0].is_owner ? LevelOf(requirements[0]) : kUsed;
  }

  bool NeedsAnObjectOfItsOwn(const Decl& decl) const {
    return decl.kind == Decl::kFunction && decl.name != kConversion &&
           (decl.Has(Decl::kIsUnnamedMember) ||
            tokens_.symbols.Spelling(decl.name) == "operator =");
  }

  const std::vector<Requirement>& Requirements(DeclId id) {
    const auto [entry, is_new] = requirements_.try_emplace(id);
    if (is_new) entry->second = RequirementsOf(outline_, decls_[id]);
    return entry->second;
  }

  Level LevelOf(const Requirement& requirement) const {
    Level level = kDead;
    for (const EntityId entity : requirement.any_of)
      level = std::max(level, demand_.entities[entity]);
    return level;
  }

  Level LevelOfRequirements(DeclId id) {
    const Decl& decl = decls_[id];
    const bool may_have =
        decl.kind == Decl::kFunction || decl.kind == Decl::kAssertion ||
        decl.Has(Decl::kSpecialises | Decl::kInstantiates | Decl::kIsOutOfLine | Decl::kIsFriend);
    if (!may_have) return kUsed;
    const Demand::Name& name = demand_.names[decl.name];
    Level level = decl.kind == Decl::kAssertion || decl.Has(Decl::kIsGuide) ? kDeclared : kUsed;
    for (const Requirement& requirement : Requirements(id)) {
      if (name.arguments > requirement.most_arguments) continue;
      if (name.used_loosely && requirement.only_in_plain_calls) continue;
      const Level floor = requirement.only_for_body ? kDeclared : kDead;
      level = std::min(level, std::max(ForMembers(LevelOf(requirement)), floor));
    }
    return level;
  }

  void RaiseMembers(DeclId owner) {
    const Decl& decl = decls_[owner];
    if (decl.zone == Zone::kKept) return;
    const bool whole = survey_.names[decl.name].instantiated;
    const Level limit = ForMembers(levels_[owner]);
    for (DeclId id = owner + 1; id < decl.subtree_end; id = decls_[id].subtree_end) {
      const Decl& member = decls_[id];
      if (whole && member.kind == Decl::kClass) survey_.names[member.name].instantiated = true;
      if (levels_[id] < limit) {
        Demand::Name& name = demand_.names[member.name];
        const bool forced = whole || survey_.roots[id] || member.Has(Decl::kForcedOut);
        if (forced) demand_.Lift(name.member, limit);
        if (forced) demand_.AllowAnyCall(member.name);
        if (member.Has(Decl::kIsVirtual)) demand_.Lift(name.overridable, limit);
        Raise(id, std::min(limit, forced ? kUsed : LevelOfMember(id)));
      }
      if (levels_[id] != kDead) RaiseMembers(id);
    }
  }

  // Only what can be found by its name alone, and adds nothing to the class's layout, can go.
  Level LevelOfMember(DeclId id) {
    const Decl& member = decls_[id];
    const Decl& owner = decls_[member.owner];
    const Level unasked = levels_[member.owner] == kUsed ? kUsed : kDeclared;
    if (member.Has(Decl::kIsConstructor)) return std::min(unasked, LevelOfRequirements(id));
    if (NeedsAnObjectOfItsOwn(member)) return unasked;
    if (IsOperator(member) && tokens_.symbols.Spelling(member.name) == "operator ()" &&
        IsPolymorphic(outline_, member.owner))
      return unasked;
    if (!IsName(member.name) || IsOperator(member) || member.kind == Decl::kOpaque) return kUsed;
    const Demand::Name& name = demand_.names[member.name];
    if (member.Has(Decl::kIsFriend)) {
      if (member.kind == Decl::kClass) return std::min(LevelOfRequirements(id), kDeclared);
      return calls_.IfCallable(member, std::max({name.any, name.member, name.called}));
    }
    const Level level = calls_.IfCallable(member, demand_.OfMember(owner.name, member.name));
    switch (member.kind) {
      case Decl::kFunction:
        // An overrider need not say that it is one. A vtable needs its body, but not its types.
        if (!member.Has(Decl::kIsVirtual) && !owner.Has(Decl::kHasBases)) return level;
        return std::max(level, std::min(name.overridable, member.body != 0 ? unasked : kDeclared));
      case Decl::kVariable: return member.Has(Decl::kIsStatic) ? level : std::max(level, unasked);
      case Decl::kAlias:
      case Decl::kClass: return level;
      default: return kUsed;
    }
  }

  bool LosesBody(DeclId id) const {
    const Decl& decl = decls_[id];
    if (!survey_.IsHostOnlyDefinition(id)) return false;
    // A template may call back into the user's code, and launch a kernel from there.
    return levels_[id] < kHeld || (options_.pass == Pass::kDevice &&
                                   options_.depth == Depth::kDeep && !decl.Has(Decl::kInTemplate));
  }

  Fate FateOf(DeclId id) const {
    const Decl& decl = decls_[id];
    if (decl.zone == Zone::kKept || decl.kind == Decl::kBlock) return Fate::kKept;
    if (levels_[id] == kDead) return Fate::kDropped;
    if (!LosesBody(id)) return Fate::kKept;
    // A declaration spares the compiler the parameters' types. But a virtual function that is not
    // inline would move the vtable elsewhere, and some functions have to be defined.
    const bool is_first =
        decl.is_member || (decl.entity != 0 && outline_.scopes[decl.entity].decls.size() == 1);
    const bool may_be_virtual =
        survey_.names[decl.name].is_virtual || tokens_[decl.name_at - 1] == '~';
    const bool is_internal =
        decl.Has(Decl::kInUnnamedNamespace) || (decl.Has(Decl::kIsStatic) && !decl.is_member);
    const bool plain = !may_be_virtual && !is_internal && !decl.MayHaveCLinkage() &&
                       !decl.Has(Decl::kInTemplate | Decl::kIsFriend | Decl::kSpecialises);
    const bool outside = decl.Has(Decl::kIsOutOfLine) && !decl.Has(Decl::kSpecialises);
    if (decl.Has(Decl::kIsConstructor) || plain) {
      if (outside) return Fate::kDropped;
      if (decl.Has(Decl::kIsConstructor) ||
          (is_first && (decl.is_member || !survey_.names[decl.name].befriended)))
        return Fate::kBodiless;
    }
    return Fate::kTrapped;
  }

  void Raise(DeclId id, Level level) {
    const Decl& decl = decls_[id];
    const bool names_type = decl.kind == Decl::kClass || decl.kind == Decl::kUsingName;
    if (level == kHeld && !names_type) level = kUsed;
    if (level != kDead && options_.depth == Depth::kCautious) level = kUsed;
    if (!demand_.Lift(levels_[id], level)) return;
    demand_.SetLevel(level);
    demand_.SetZone(decl.zone);
    Demand::Namespace& scope = demand_.namespaces[decl.scope];
    // Only a lambda or a local class would bring a function's or a variable's namespace into a
    // call.
    const bool is_value = (decl.kind == Decl::kFunction || decl.kind == Decl::kVariable) &&
                          !decl.is_member && !decl.Has(Decl::kDeducesType);
    demand_.Lift(scope.inside,
                 is_value && options_.depth == Depth::kDeep ? kDeclared : ForMembers(level));
    if (demand_.Lift(scope.has_code, ForMembers(level)) || decl.Has(Decl::kScopeUnknown))
      demand_.UseOperatorsIn(outline_.VisibleFrom(decl));
    // Its other declarations are needed too.
    if (survey_.roots[id]) demand_.AllowAnyCall(decl.name);
    if (survey_.roots[id] || decl.kind == Decl::kEnumeration)
      demand_.Lift(demand_.entities[decl.entity], decl.entity != 0 ? level : kDead);
    if (decl.Has(Decl::kIsOutOfLine)) KeepInClass(decl);
    if (decl.kind != Decl::kFunction || survey_.roots[id]) demand_.UseName(decl.name, 0);
    ScanUses(id);
  }

  void KeepInClass(const Decl& decl) {
    outline_.syntax.ReadName(decl.name_begin, path_);
    if (decl.IsExternTemplate()) demand_.UseMember(decl.name);
    demand_.UseOwnMember(path_.parts[path_.parts.size() - 2].name, decl.name);
  }

  void ScanUses(DeclId id) {
    const Decl& decl = decls_[id];
    UseScanner scanner(outline_, decl, demand_);
    if (decl.zone == Zone::kKept) {
      scanner.Scan(decl.begin, decl.end);
    } else if (decl.IsPlainFriendClass(tokens_)) {
      scanner.Scan(decl.begin, decl.name_begin);
    } else if (decl.Has(Decl::kIsSplit)) {
      scanner.Scan(decl.begin, decl.body);
      scanner.Scan(tokens_.After(decl.body), decl.end);
    } else {
      scanner.Scan(decl.begin, LosesBody(id) ? decl.body : decl.end);
    }
  }

  const Outline& outline_;
  const Tokens& tokens_;
  const std::vector<Decl>& decls_;
  const PruneOptions& options_;
  Survey survey_;
  Demand demand_;
  CallGuesser calls_;
  std::vector<Level> levels_;
  std::unordered_map<DeclId, std::vector<Requirement>> requirements_;
  QualifiedName path_;
};

}  // namespace

std::vector<Fate> DecideFates(const Outline& outline, const PruneOptions& options) {
  return Liveness(outline, options).Run();
}

}  // namespace kiln::prune
