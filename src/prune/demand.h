#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "prune/uses.h"

namespace kiln::prune {

// How much of a declaration is needed. Every level above kDead leaves the declaration as it is, and
// a class complete. They differ only in which bodies stay, and a guard watches over those.
enum Level : std::uint8_t {
  kDead,
  // Only the compiler looks at it. `os << x` has to weigh operator<<(ostream&, const IValue&),
  // since almost anything converts to an IValue, but if nothing names IValue it is hardly ever
  // chosen. Such a function loses its body, and a guard notices if it is called after all.
  kDeclared,
  // A class that running code points at but does not construct, so it needs no constructors and no
  // vtable: only the members that are asked for by name.
  kHeld,
  kUsed,
};

// What live code asks for. It only grows.
class Demand : public UseVisitor {
 public:
  Demand(const Outline& outline, Depth depth);

  struct Name {
    Level member = kDead;
    Level overridable = kDead;  // A class has a virtual function of this name.
    Level any = kDead;
    Level called = kDead;
    int arguments = 0;             // The most template arguments that it is given.
    Arities member_arities = 0;    // These three are of code that runs.
    Arities standard_arities = 0;  // Of the standard library's calls to its own members.
    Arities other_arities = 0;
    bool is_required_by_standard = false;
    bool is_own_member = false;
    bool used_loosely = false;
  };

  struct Namespace {
    Level visible = kDead;  // Ordinary lookup for an operator searches it.
    // It has a live declaration. That may be or hold a type, so argument-dependent lookup searches
    // it.
    Level inside = kDead;
    Level has_code = kDead;  // The same, but never lowered by a guess.
  };

  std::vector<Level> entities;
  std::vector<Name> names;
  std::vector<Namespace> namespaces;

  // The level of the code whose uses are visited next.
  void SetLevel(Level level) { level_ = level; }
  void SetZone(Zone zone) { zone_ = zone; }
  bool Lift(Level& state, Level level);
  bool TakeChanged() { return std::exchange(changed_, false); }

  void UseWhatCompilersAssume();
  void AllowAnyCall(Symbol name);  // For one that is used without being written.
  void UseOperatorsIn(const ScopeSet& set);
  Level OfMember(Symbol class_name, Symbol name) const;

  void UseEntity(EntityId entity, Mention mention) override;
  void UseCall(Symbol name) override;
  void UseMember(Symbol name) override;
  void UseUnlikelyMember(Symbol name) override;
  void UseArities(Symbol name, Arities of_members, Arities of_others) override;
  void UseOwnMember(Symbol class_name, Symbol name) override;
  void UseName(Symbol name, int arguments) override;
  void UseLoosely(Symbol name) override;
  void SetConstantOnly(bool constant) override { constant_only_ = constant; }
  void UseNamespace(ScopeId scope) override;

 private:
  Level Strength() const;
  Level LevelOfMention(EntityId entity, Mention mention) const;

  const Outline& outline_;
  Depth depth_;
  std::unordered_map<std::uint64_t, Level> own_members_;  // By the names of class and member.
  Level level_ = kUsed;
  Zone zone_ = Zone::kKept;
  bool constant_only_ = false;
  bool changed_ = true;
};

}  // namespace kiln::prune
