#pragma once

#include <limits>
#include <vector>

#include "prune/outline.h"

namespace kiln::prune {

// A type without which a declaration cannot matter: `hash<Foo>` and `operator==(Foo, Foo)` are of
// no use to a program that never has a Foo.
struct Requirement {
  std::vector<EntityId> any_of;  // The classes or enumerations that the type's name may stand for.
  // A conversion can make one unnamed, so overload resolution must still see the declaration.
  bool only_for_body = false;
  // It holds only while no call spells out more template arguments than this.
  int most_arguments = std::numeric_limits<int>::max();
  // It holds only while the function's name is always called, and never with a braced list.
  bool only_in_plain_calls = false;
  bool is_owner = false;  // It is the class that the declaration is a member of, and comes first.
};

// A declaration can go only for a type that has to match exactly: an argument of a specialisation,
// or a parameter from which a template argument must be deduced. Any other parameter can be reached
// by a constructor, by braces or by `template <class T> operator T()`.
std::vector<Requirement> RequirementsOf(const Outline& outline, const Decl& decl);

// For each parameter of a function that plainly names a class or an enumeration: that type, and
// those among its template arguments.
std::vector<std::vector<Requirement>> TypesOfParameters(const Outline& outline, const Decl& decl);

// Whether some constructor of the class may convert a single argument implicitly.
bool IsConvertibleTo(const Outline& outline, EntityId entity);

// Whether the class itself declares a virtual function.
bool IsPolymorphic(const Outline& outline, DeclId owner);

}  // namespace kiln::prune
