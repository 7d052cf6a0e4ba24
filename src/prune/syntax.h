#pragma once

#include <vector>

#include "prune/lexer.h"

namespace kiln::prune {

// A name such as `::a::B<int>::~B`.
struct QualifiedName {
  struct Part {
    Symbol name;  // kConversion for a conversion function, kTypeof for decltype(...).
    Index at;
    Index arguments;  // Its `<`, or 0.
    Index end;
  };

  bool global = false;
  bool destructor = false;
  std::vector<Part> parts;
  Index end = 0;  // 0 if there is no such name.

  const Part& last() const { return parts.back(); }
};

// The pieces of the grammar that declarations are made of. Whether `<` opens template arguments
// depends on what the name before it is, so this learns names as they are declared. A function
// that skips something returns the index after it, or 0 if the tokens do not fit.
class Syntax {
 public:
  explicit Syntax(const Tokens& tokens);

  enum NameKind : std::uint8_t {
    kTemplateName = 1,
    kTypeName = 2,
    kValueName = 4,
    kParameterName = 8,
    kMemberValueName = 16,  // Of a class or a scoped enumeration.
  };
  void Learn(Symbol name, NameKind kind) { kinds_[name] |= kind; }
  bool IsKnownType(Symbol name) const { return (kinds_[name] & kTypeName) != 0; }
  // `in_type` says that it is qualified by a type, or stands in the scope of one.
  bool MayBeValue(Symbol name, bool in_type) const {
    const int members = in_type || uses_enum_ ? kMemberValueName : 0;
    return (kinds_[name] & (kValueName | members)) != 0;
  }
  void LearnUsingEnum() { uses_enum_ = true; }
  bool MayBeType(Symbol name) const { return (kinds_[name] & (kTypeName | kParameterName)) != 0; }

  Index SkipAttributes(Index at) const;
  Index SkipAngles(Index open) const;
  Index SkipRequiresClause(Index at) const;
  // Up to the first `stop`, `;` or closing bracket that is outside brackets and template arguments.
  Index SkipTo(Index at, Symbol stop, Index limit) const;
  // Whether the name at `at` may be called, with or without template arguments.
  bool MayBeCalled(Index at) const;
  // Stops before `::*`.
  void ReadName(Index at, QualifiedName& name) const;

 private:
  bool OpensArguments(Index less) const;

  const Tokens& tokens_;
  std::vector<std::uint8_t> kinds_;
  bool uses_enum_ = false;
};

}  // namespace kiln::prune
