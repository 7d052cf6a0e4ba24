#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace kiln::nix {

struct Builtin;
struct Expr;
struct Value;

// A text that was parsed.
struct Source {
  std::string name;  // For a file, its absolute path.
  std::string text;
  bool internal = false;  // Ours rather than the user's, so errors point at the caller instead.
};

struct Position {
  const Source* source = nullptr;
  std::uint32_t offset = 0;

  int Line() const;
  int Column() const;
  std::string ToString() const;  // "/src/default.nix:12:5"
};

struct Attr {
  std::string_view name;
  Value* value = nullptr;
  Position position;
};

using List = std::span<Value* const>;
using Attrs = std::span<const Attr>;  // Sorted by name.

// The variables that one function call, `let`, `rec` or `with` brings into scope.
struct Scope {
  Scope* parent = nullptr;
  std::span<Value*> slots;
};

enum class Type : std::uint8_t {
  kNull,
  kBool,
  kInt,
  kFloat,
  kString,
  kPath,
  kList,
  kAttrs,
  kLambda,
  kBuiltin,
  // Not yet known. Evaluator::Force overwrites these with the result.
  kThunk,
  kApplication,
  kInProgress,
};

// Cheap to copy: all that it points to belongs to the evaluator. Lists and sets hold pointers,
// and two members at one address are equal unexamined, which is how sets of functions compare.
struct Value {
  struct Closure {
    const Expr* expr;
    Scope* scope;
  };
  struct Application {
    Value* function;
    Value* argument;
  };
  struct Partial {
    const Builtin* builtin;
    List arguments;  // Those given so far.
  };

  Type type = Type::kNull;
  union {
    std::int64_t integer = 0;
    bool boolean;
    double real;
    std::string_view text;  // kString, kPath
    List list;
    Attrs attrs;
    Closure closure;  // kLambda, kThunk
    Application application;
    Partial partial;
  };

  static Value Bool(bool value) { return {.type = Type::kBool, .boolean = value}; }
  static Value Int(std::int64_t value) { return {.type = Type::kInt, .integer = value}; }
  static Value Float(double value) { return {.type = Type::kFloat, .real = value}; }
  // These four borrow their argument.
  static Value StringView(std::string_view value) { return {.type = Type::kString, .text = value}; }
  static Value PathView(std::string_view value) { return {.type = Type::kPath, .text = value}; }
  static Value ListView(List value) { return {.type = Type::kList, .list = value}; }
  static Value AttrsView(Attrs value) { return {.type = Type::kAttrs, .attrs = value}; }

  bool IsKnown() const { return type < Type::kThunk; }
  bool IsNumber() const { return type == Type::kInt || type == Type::kFloat; }
  double Number() const { return type == Type::kInt ? static_cast<double>(integer) : real; }
};

const Attr* Find(Attrs attrs, std::string_view name);

// As builtins.typeOf says it: "int", "set".
std::string_view TypeName(Type type);

}  // namespace kiln::nix
