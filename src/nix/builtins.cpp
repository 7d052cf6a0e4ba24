// The global scope, and the builtins for types, numbers and control.

#include "nix/builtins.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/log.h"
#include "nix/json.h"

namespace kiln::nix {
namespace {

// Those that need no `builtins.` in front. The others are also global as `__name`.
constexpr std::array<std::string_view, 19> kUnprefixed = {
    "abort",        "baseNameOf",   "builtins", "derivation", "dirOf", "false", "fetchGit",
    "fetchTarball", "fromTOML",     "import",   "isNull",     "map",   "null",  "placeholder",
    "removeAttrs",  "scopedImport", "throw",    "toString",   "true"};

Builtin TypeTest(std::string name, std::string_view type) {
  return {std::move(name), 1, [type](Evaluator& e, List args) {
            return Value::Bool(TypeName(e.Force(args[0]).type) == type);
          }};
}

Builtin ArithmeticBuiltin(std::string name, Expr::Kind kind) {
  return {std::move(name), 2, [kind](Evaluator& e, List args) {
            return e.Arithmetic(kind, e.Force(args[0]), e.Force(args[1]));
          }};
}

template <typename Operation>
Builtin BitBuiltin(std::string name) {
  return {std::move(name), 2, [](Evaluator& e, List args) {
            return Value::Int(Operation()(e.AsInt(args[0]), e.AsInt(args[1])));
          }};
}

Builtin Rounding(std::string name, bool up) {
  return {std::move(name), 1, [up](Evaluator& e, List args) {
            const Value& number = e.Force(args[0]);
            if (number.type == Type::kInt) return number;
            const double real = e.Expect(number, Type::kFloat).real;
            if (!(std::abs(real) < 0x1p63)) e.Fail("integer overflow");
            return Value::Int(static_cast<std::int64_t>(up ? std::ceil(real) : std::floor(real)));
          }};
}

Builtin Unsupported(const std::string& name, const std::string& instead) {
  return {name, 1, [=](Evaluator& e, List) -> Value {
            e.Fail(fmt::format("builtins.{} is not supported", name), "use " + instead);
          }};
}

Value TryEval(Evaluator& e, List args) {
  bool success = true;
  try {
    e.Force(args[0]);
  } catch (const Thrown&) {
    success = false;
  }
  return e.MakeAttrs({{"success", e.New(Value::Bool(success))},
                      {"value", success ? args[0] : e.New(Value::Bool(false))}});
}

Value FunctionArgs(Evaluator& e, List args) {
  const Value& function = e.Force(args[0]);
  std::vector<Attr> attrs;
  if (function.type != Type::kBuiltin) {
    for (const auto& [name, formal] : e.Expect(function, Type::kLambda).closure.expr->bindings) {
      attrs.push_back({name, e.New(Value::Bool(formal.value != nullptr)), formal.position});
    }
  }
  return e.MakeAttrs(std::move(attrs));
}

Value Trace(Evaluator& e, List args) {
  const Value& message = e.Force(args[0]);
  log::Info(fmt::format(
      "trace: {}", message.type == Type::kString ? std::string(message.text) : Summarize(message)));
  return e.Force(args[1]);
}

std::vector<Builtin> CoreBuiltins() {
  return {
      TypeTest("isAttrs", "set"),
      TypeTest("isBool", "bool"),
      TypeTest("isFloat", "float"),
      TypeTest("isFunction", "lambda"),
      TypeTest("isInt", "int"),
      TypeTest("isList", "list"),
      TypeTest("isNull", "null"),
      TypeTest("isPath", "path"),
      TypeTest("isString", "string"),
      {"typeOf", 1,
       [](Evaluator& e, List args) { return Value::StringView(TypeName(e.Force(args[0]).type)); }},
      {"functionArgs", 1, FunctionArgs},

      ArithmeticBuiltin("add", Expr::Kind::kAdd),
      ArithmeticBuiltin("sub", Expr::Kind::kSubtract),
      ArithmeticBuiltin("mul", Expr::Kind::kMultiply),
      ArithmeticBuiltin("div", Expr::Kind::kDivide),
      BitBuiltin<std::bit_and<>>("bitAnd"),
      BitBuiltin<std::bit_or<>>("bitOr"),
      BitBuiltin<std::bit_xor<>>("bitXor"),
      Rounding("ceil", true),
      Rounding("floor", false),
      {"lessThan", 2,
       [](Evaluator& e, List args) {
         return Value::Bool(e.Less(e.Force(args[0]), e.Force(args[1])));
       }},

      {"seq", 2,
       [](Evaluator& e, List args) {
         e.Force(args[0]);
         return e.Force(args[1]);
       }},
      {"deepSeq", 2,
       [](Evaluator& e, List args) {
         e.ForceDeeply(args[0]);
         return e.Force(args[1]);
       }},
      {"throw", 1,
       [](Evaluator& e, List args) -> Value {
         e.Throw(e.Coerce(e.Force(args[0]), Coercion::kPathName));
       }},
      {"abort", 1,
       [](Evaluator& e, List args) -> Value {
         e.Fail("aborted: " + e.Coerce(e.Force(args[0]), Coercion::kPathName));
       }},
      {"tryEval", 1, TryEval},
      {"addErrorContext", 2, [](Evaluator& e, List args) { return e.Force(args[1]); }},
      {"break", 1, [](Evaluator& e, List args) { return e.Force(args[0]); }},
      {"trace", 2, Trace},
      {"warn", 2,
       [](Evaluator& e, List args) {
         log::Warn(e.AsString(args[0]));
         return e.Force(args[1]);
       }},

      Unsupported("derivation", "stdenv.mkDerivation or runCommand"),
      Unsupported("fetchGit", "fetchgit, with a hash"),
      Unsupported("fetchTarball", "fetchzip, with a hash"),
      Unsupported("fetchurl", "the fetchurl argument, with a hash"),
      Unsupported("scopedImport", "import"),
      Unsupported("toFile", "writeText"),
  };
}

}  // namespace

Attrs MakeGlobals(Evaluator& evaluator) {
  Value* self = evaluator.New({});
  utsname host{};
  uname(&host);
  std::vector<Attr> members = {
      {"builtins", self},
      {"true", evaluator.New(Value::Bool(true))},
      {"false", evaluator.New(Value::Bool(false))},
      {"null", evaluator.New({})},
      {"currentSystem", evaluator.New(evaluator.MakeString(std::string(host.machine) + "-linux"))},
      {"langVersion", evaluator.New(Value::Int(6))},
      {"nixVersion", evaluator.New(Value::StringView("2.8.0"))},
      {"storeDir", evaluator.New(Value::StringView("/nix/store"))},
  };
  for (const auto group : {CoreBuiltins, ListBuiltins, SetBuiltins, StringBuiltins, FileBuiltins}) {
    for (Builtin& builtin : group()) {
      Value* value = evaluator.New(evaluator.MakeBuiltin(std::move(builtin)));
      members.push_back({value->partial.builtin->name, value});
    }
  }
  *self = evaluator.MakeAttrs(members);
  for (Attr& member : members) {
    if (std::ranges::count(kUnprefixed, member.name) > 0) continue;
    member.name = evaluator.MakeString(fmt::format("__{}", member.name)).text;
  }
  return evaluator.MakeAttrs(std::move(members)).attrs;
}

}  // namespace kiln::nix
