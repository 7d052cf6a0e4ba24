#include "prune/calls.h"

#include <algorithm>

namespace kiln::prune {

Level CallGuesser::IfCallable(const Decl& decl, Level level) const {
  const SymbolTable& symbols = outline_.tokens.symbols;
  if (level <= kDeclared || decl.kind != Decl::kFunction || !IsName(decl.name) ||
      symbols.IsOperator(decl.name) || symbols.Spelling(decl.name).starts_with('"') ||
      decl.Has(Decl::kIsGuide | Decl::kIsUnnamedMember) || decl.MayHaveCLinkage()) {
    return level;
  }
  const Survey::Name& known = survey_.names[decl.name];
  const bool is_friend = decl.Has(Decl::kIsFriend);
  const bool is_method = (decl.is_member || decl.Has(Decl::kIsOutOfLine)) && !is_friend;
  Arities takes =
      AritiesOfFunction(outline_, decl, (!decl.is_member || is_friend) && known.has_defaults);
  if (!is_method || known.is_static_member) takes |= kAsValue;

  const Demand::Name& name = demand_.names[decl.name];
  Arities given = is_method ? name.member_arities : name.other_arities;
  if (is_method && decl.zone == Zone::kStandard) given |= name.standard_arities;
  return (takes & given) != 0 ? level : kDeclared;
}

bool CallGuesser::LacksArgument(DeclId id, bool is_visible) {
  const Decl& decl = outline_.decls[id];
  // Braces make an argument of any type.
  if (is_visible && (demand_.names[decl.name].used_loosely || !IsOneOfUnaryOverloads(id)))
    return false;
  if (decl.kind == Decl::kUsingName) return outline_.scopes[decl.entity].is_only_class;
  if (decl.Has(Decl::kInTemplate) || outline_.tokens.symbols.IsOperator(decl.name)) return false;
  const auto [entry, is_new] = parameter_types_.try_emplace(id);
  if (is_new) entry->second = TypesOfParameters(outline_, decl);
  const auto exists = [&](const Requirement& type) {
    return std::ranges::any_of(type.any_of,
                               [&](EntityId entity) { return demand_.entities[entity] >= kHeld; });
  };
  const auto can_be_given = [&](const auto& types) { return std::ranges::all_of(types, exists); };
  return !entry->second.empty() && std::ranges::none_of(entry->second, can_be_given);
}

bool CallGuesser::IsOneOfUnaryOverloads(DeclId id) const {
  const auto is_unary = [&](DeclId other) {
    const Decl& decl = outline_.decls[other];
    return decl.kind == Decl::kFunction && AritiesOfFunction(outline_, decl, false) == 1U << 1;
  };
  return is_unary(id) &&
         std::ranges::count_if(outline_.scopes[outline_.decls[id].entity].decls, is_unary) > 1;
}

}  // namespace kiln::prune
