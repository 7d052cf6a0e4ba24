#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "nix/value.h"

namespace kiln::nix {

// One step of an attribute path: `name`, or `${dynamic}`.
struct AttrName {
  std::string name;
  Expr* dynamic = nullptr;
};

struct Binding {
  Expr* value = nullptr;
  Position position;
  bool inherited = false;  // `inherit name;`, which looks past a `rec` or `let`.
};

struct DynamicBinding {
  Expr* name = nullptr;
  Expr* value = nullptr;
};

// A node of the syntax tree. The comment on each kind lists its operands.
struct Expr {
  enum class Kind : std::uint8_t {
    kLiteral,
    kVariable,
    kString,   // parts...
    kPath,     // parts...
    kList,     // elements...
    kAttrs,    //
    kLet,      // body
    kWith,     // set, body
    kAssert,   // condition, body
    kIf,       // condition, then, else
    kLambda,   // body
    kCall,     // function, argument
    kSelect,   // set, [default]
    kHasAttr,  // set
    kNot,      // operand
    // left, right
    kAnd,
    kOr,
    kImplies,
    kEqual,
    kLess,
    kUpdate,
    kConcat,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
  };

  Kind kind = Kind::kLiteral;
  Position position;
  std::vector<Expr*> operands;
  // kVariable: its name. kLambda: that of the whole argument, or "". kAssert: the condition's text.
  // kLiteral: the characters that `literal` borrows.
  std::string text;
  Value literal{};
  std::vector<AttrName> path;  // kSelect, kHasAttr

  // kAttrs and kLet: the definitions. kLambda: the formal arguments, whose value is their default
  // or null. A scope has a slot for each, in this order, and then one for a lambda's `text`.
  std::map<std::string, Binding, std::less<>> bindings;
  std::vector<DynamicBinding> dynamic_bindings;
  bool recursive = false;  // Whether the bindings see each other.
  bool has_formals = false;
  bool has_ellipsis = false;

  // kVariable: slot `slot` of the scope `level` steps out. Failing that, `with` is the innermost
  // `with` around it, `level` steps out. In a kWith, `with` and `level` lead to the next one.
  int level = 0;
  int slot = 0;
  const Expr* with = nullptr;
  bool resolved = false;  // The set of an `inherit (set) a b;` is shared between its names.
};

// Owns the nodes of one source.
struct SyntaxTree {
  Source source;
  std::deque<Expr> nodes;
  Expr* root = nullptr;
};

// Fills in the tree from its source; relative paths start at `folder`. Throws InputError.
void Parse(SyntaxTree& tree, const fs::path& folder);

// Ties each variable to its scope. `globals` is the outermost one. Throws InputError.
void ResolveVariables(SyntaxTree& tree, Attrs globals);

// Throws an InputError that quotes the line.
[[noreturn]] void ThrowSyntaxError(Position position, const std::string& message,
                                   const std::string& hint = "");

}  // namespace kiln::nix
