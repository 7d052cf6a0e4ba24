#include "prune/demand.h"

#include <algorithm>

#include "base/text.h"
#include "prune/requirements.h"

namespace kiln::prune {
namespace {

// What compilers look up for constructs that do not spell it, and what cudafe++ adds for lambdas.
constexpr std::string_view kImplicitInStd =
    "initializer_list type_info align_val_t nothrow_t destroying_delete_t size_t nullptr_t byte "
    "bad_alloc terminate tuple_size tuple_element strong_ordering weak_ordering partial_ordering "
    "coroutine_traits coroutine_handle nothrow move forward";
constexpr std::string_view kImplicitCalls = "begin end get";
constexpr std::string_view kImplicitMembers =
    "begin end get value type less equal equivalent greater unordered __impl promise_type "
    "get_return_object get_return_object_on_allocation_failure initial_suspend final_suspend "
    "unhandled_exception return_void return_value yield_value await_transform await_ready "
    "await_suspend await_resume from_address from_promise address";
// The member functions that the standard library calls on other people's types: those of
// allocators, containers, locks, character traits, clocks, generators, pointers and formatters.
constexpr std::string_view kRequiredByStandard =
    "allocate deallocate construct destroy max_size select_on_container_copy_construction cbegin "
    "cend rbegin rend size data empty swap front back push_back push_front pop_back pop_front "
    "insert erase clear emplace emplace_back reserve lock unlock try_lock try_lock_for "
    "try_lock_until lock_shared unlock_shared try_lock_shared assign eq lt compare length find "
    "move copy eof now zero min max generate pointer_to to_address base parse format";

}  // namespace

Demand::Demand(const Outline& outline, Depth depth)
    : entities(outline.scopes.entity_count()),
      names(outline.tokens.symbols.size()),
      namespaces(outline.scopes.size()),
      outline_(outline),
      depth_(depth) {}

bool Demand::Lift(Level& state, Level level) {
  if (level <= state) return false;
  state = level;
  return changed_ = true;
}

void Demand::UseWhatCompilersAssume() {
  const Tokens& tokens = outline_.tokens;
  const Scopes& scopes = outline_.scopes;
  const auto for_each = [&](std::string_view words, auto use) {
    for (const std::string& word : SplitAny(words)) {
      if (const Symbol name = tokens.symbols.Find(word); IsName(name)) use(name);
    }
  };
  const auto use_entities = [&](Symbol name, bool only_in_std) {
    for (EntityId id = scopes.FirstNamed(name); id != 0; id = scopes[id].next) {
      const ScopeId scope = scopes[id].scope;
      const bool in_std = scopes.Outermost(scope) == scope &&
                          tokens.symbols.Spelling(scopes.NameOf(scope)) == "std";
      if (in_std || !only_in_std) Lift(entities[id], kUsed);
    }
  };
  level_ = kUsed;
  for_each(kRequiredByStandard, [&](Symbol name) { names[name].is_required_by_standard = true; });
  for_each(kImplicitInStd, [&](Symbol name) { use_entities(name, true); });
  for_each(kImplicitCalls, [&](Symbol name) { UseCall(name); });
  for_each(kImplicitMembers, [&](Symbol name) { UseMember(name); });
  for (const std::string_view words : {kImplicitInStd, kImplicitCalls, kImplicitMembers})
    for_each(words, [&](Symbol name) { AllowAnyCall(name); });
  for (const Symbol name : tokens.pragma_names) {
    AllowAnyCall(name);
    use_entities(name, false);
    UseMember(name);
    UseName(name, 0);
    UseLoosely(name);
  }
}

void Demand::AllowAnyCall(Symbol name) {
  Name& state = names[name];
  changed_ = changed_ || (state.member_arities & state.other_arities) != kAnyArity;
  state.member_arities = state.other_arities = kAnyArity;
}

void Demand::UseOperatorsIn(const ScopeSet& set) {
  for (ScopeId scope = 0; scope < set.size(); ++scope) {
    if (set[scope]) Lift(namespaces[scope].visible, Strength());
  }
}

Level Demand::OfMember(Symbol class_name, Symbol name) const {
  const Name& state = names[name];
  if (!state.is_own_member || state.member == kUsed) return state.member;
  const auto own = own_members_.find(PairKey(class_name, name));
  return own == own_members_.end() ? state.member : std::max(state.member, own->second);
}

// Of anything but a class.
Level Demand::Strength() const {
  return depth_ == Depth::kCautious || (level_ >= kHeld && !constant_only_) ? kUsed : kDeclared;
}

Level Demand::LevelOfMention(EntityId entity, Mention mention) const {
  const Level full = Strength();
  if (depth_ == Depth::kCautious || full == kDeclared) return full;
  if (!outline_.scopes[entity].is_only_class) return kUsed;
  if (level_ == kHeld) return kHeld;  // A base of a class that is held.
  switch (mention) {
    case Mention::kPointedAt: return kHeld;
    case Mention::kConstReference: {
      const auto is_polymorphic = [&](DeclId id) { return IsPolymorphic(outline_, id); };
      return IsConvertibleTo(outline_, entity) &&
                     std::ranges::none_of(outline_.scopes[entity].decls, is_polymorphic)
                 ? kUsed
                 : kHeld;
    }
    default: return kUsed;
  }
}

void Demand::UseEntity(EntityId entity, Mention mention) {
  if (entities[entity] != kUsed) Lift(entities[entity], LevelOfMention(entity, mention));
}

void Demand::UseCall(Symbol name) { Lift(names[name].called, Strength()); }

void Demand::UseMember(Symbol name) { Lift(names[name].member, Strength()); }

void Demand::UseUnlikelyMember(Symbol name) { Lift(names[name].member, kDeclared); }

void Demand::UseArities(Symbol name, Arities of_members, Arities of_others) {
  if (Strength() != kUsed) return;
  Name& state = names[name];
  Arities& members = zone_ == Zone::kStandard && !state.is_required_by_standard
                         ? state.standard_arities
                         : state.member_arities;
  changed_ = changed_ || (of_members & ~members) != 0 || (of_others & ~state.other_arities) != 0;
  members |= of_members;
  state.other_arities |= of_others;
}

void Demand::UseOwnMember(Symbol class_name, Symbol name) {
  names[name].is_own_member = true;
  Lift(own_members_[PairKey(class_name, name)], Strength());
}

void Demand::UseName(Symbol name, int arguments) {
  Lift(names[name].any, Strength());
  changed_ = changed_ || arguments > names[name].arguments;
  names[name].arguments = std::max(names[name].arguments, arguments);
}

void Demand::UseLoosely(Symbol name) {
  changed_ = !std::exchange(names[name].used_loosely, true) || changed_;
}

void Demand::UseNamespace(ScopeId scope) { UseOperatorsIn(outline_.scopes.Within(scope)); }

}  // namespace kiln::prune
