// What the evaluator does with values: type checks, comparison, arithmetic and coercion.

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/text.h"
#include "nix/evaluator.h"

namespace kiln::nix {
namespace {

std::string WithArticle(Type type) {
  switch (type) {
    case Type::kNull: return "null";
    case Type::kBool: return "a Boolean";
    case Type::kInt: return "an integer";
    case Type::kLambda:
    case Type::kBuiltin: return "a function";
    default: return fmt::format("a {}", TypeName(type));
  }
}

double FloatArithmetic(Expr::Kind kind, double left, double right) {
  switch (kind) {
    case Expr::Kind::kAdd: return left + right;
    case Expr::Kind::kSubtract: return left - right;
    case Expr::Kind::kMultiply: return left * right;
    default: return left / right;
  }
}

bool Overflows(Expr::Kind kind, std::int64_t left, std::int64_t right, std::int64_t& result) {
  switch (kind) {
    case Expr::Kind::kAdd: return __builtin_add_overflow(left, right, &result);
    case Expr::Kind::kSubtract: return __builtin_sub_overflow(left, right, &result);
    case Expr::Kind::kMultiply: return __builtin_mul_overflow(left, right, &result);
    default:
      if (left == std::numeric_limits<std::int64_t>::min() && right == -1) return true;
      result = left / right;
      return false;
  }
}

}  // namespace

std::string Evaluator::Describe(const Value& value) {
  if (!IsDerivation(value) || Find(value.attrs, "name") == nullptr) return WithArticle(value.type);
  return fmt::format("the package '{}'", AsString(Require(value.attrs, "name")));
}

Value Evaluator::Expect(const Value& value, Type type) {
  if (value.type == type) return value;
  Fail(fmt::format("expected {}, but found {}", WithArticle(type), Describe(value)),
       IsDerivation(value) ? "if it is meant to be data, pass it with --arg NAME=EXPR" : "");
}

Value* Evaluator::Require(Attrs attrs, std::string_view name) {
  if (const Attr* found = Find(attrs, name)) return found->value;
  Strings names;
  for (const Attr& attr : attrs) names.emplace_back(attr.name);
  const std::string close = ClosestMatch(name, names);
  Fail(fmt::format("attribute '{}' is missing", name),
       close.empty() ? "" : fmt::format("did you mean '{}'?", close));
}

bool Evaluator::IsDerivation(const Value& value) {
  const Attr* type = value.type == Type::kAttrs ? Find(value.attrs, "type") : nullptr;
  return type != nullptr && Force(type->value).type == Type::kString &&
         type->value->text == "derivation";
}

void Evaluator::ForceDeeply(Value* value) {
  std::set<const Value*> seen;
  ForceDeeply(value, seen);
}

void Evaluator::ForceDeeply(Value* value, std::set<const Value*>& seen) {
  CountSteps();
  if (!seen.insert(value).second) return;
  if (Force(value).type == Type::kList) {
    for (Value* element : value->list) ForceDeeply(element, seen);
  } else if (value->type == Type::kAttrs) {
    for (const Attr& attr : value->attrs) ForceDeeply(attr.value, seen);
  }
}

bool Evaluator::Equal(Value* left, Value* right) {
  CountSteps();
  const Value& a = Force(left);
  const Value& b = Force(right);
  if (left == right) return true;
  if (a.type != b.type) return a.IsNumber() && b.IsNumber() && a.Number() == b.Number();
  switch (a.type) {
    case Type::kNull: return true;
    case Type::kBool: return a.boolean == b.boolean;
    case Type::kInt: return a.integer == b.integer;
    case Type::kFloat: return a.real == b.real;
    case Type::kString:
    case Type::kPath: return a.text == b.text;
    case Type::kList:
      return std::ranges::equal(a.list, b.list, [&](Value* x, Value* y) { return Equal(x, y); });
    case Type::kAttrs: return EqualAttrs(a, b);
    default: return false;
  }
}

bool Evaluator::EqualAttrs(const Value& left, const Value& right) {
  if (IsDerivation(left) && IsDerivation(right)) {
    const Attr* a = Find(left.attrs, "outPath");
    const Attr* b = Find(right.attrs, "outPath");
    if (a != nullptr && b != nullptr) return Equal(a->value, b->value);
  }
  return std::ranges::equal(left.attrs, right.attrs, [&](const Attr& a, const Attr& b) {
    return a.name == b.name && Equal(a.value, b.value);
  });
}

bool Evaluator::Less(const Value& left, const Value& right) {
  CountSteps();
  if (left.type == Type::kInt && right.type == Type::kInt) return left.integer < right.integer;
  if (left.IsNumber() && right.IsNumber()) return left.Number() < right.Number();
  if (left.type == right.type && (left.type == Type::kString || left.type == Type::kPath)) {
    return left.text < right.text;
  }
  if (left.type != Type::kList || right.type != Type::kList) {
    Fail(fmt::format("cannot compare {} with {}", Describe(left), Describe(right)));
  }
  for (size_t i = 0; i < std::min(left.list.size(), right.list.size()); ++i) {
    if (!Equal(left.list[i], right.list[i])) return Less(*left.list[i], *right.list[i]);
  }
  return left.list.size() < right.list.size();
}

Value Evaluator::Arithmetic(Expr::Kind kind, const Value& left, const Value& right) {
  if (!left.IsNumber() || !right.IsNumber()) {
    Fail(fmt::format("cannot do arithmetic on {} and {}", Describe(left), Describe(right)));
  }
  if (kind == Expr::Kind::kDivide && right.Number() == 0) Fail("division by zero");
  if (left.type == Type::kFloat || right.type == Type::kFloat) {
    return Value::Float(FloatArithmetic(kind, left.Number(), right.Number()));
  }
  std::int64_t result = 0;
  if (Overflows(kind, left.integer, right.integer, result)) Fail("integer overflow");
  return Value::Int(result);
}

Value Evaluator::Add(const Value& left, const Value& right) {
  if (left.IsNumber()) return Arithmetic(Expr::Kind::kAdd, left, right);
  const Coercion coercion =
      left.type == Type::kString ? Coercion::kInterpolation : Coercion::kPathName;
  std::string text = Coerce(left, coercion);
  text += Coerce(right, coercion);
  return left.type == Type::kPath ? MakePath(text) : MakeString(text);
}

Value Evaluator::Update(Attrs left, Attrs right) {
  if (left.empty() || right.empty()) return Value::AttrsView(left.empty() ? right : left);
  const std::span<Attr> both = Allocate<Attr>(left.size() + right.size());
  const auto end =
      std::ranges::set_union(right, left, both.begin(), {}, &Attr::name, &Attr::name).out;
  return Value::AttrsView({both.begin(), end});
}

std::string Evaluator::Coerce(const Value& value, Coercion coercion) {
  CountSteps();
  if (value.type == Type::kAttrs) return CoerceAttrs(value, coercion);
  if (value.type == Type::kPath && coercion == Coercion::kInterpolation) {
    CheckReadable(value.text);
    return *interpolated_paths_.insert(Located(value.text)).first;
  }
  if (value.type == Type::kString || value.type == Type::kPath) return std::string(value.text);
  if (coercion == Coercion::kToString) {
    switch (value.type) {
      case Type::kNull: return "";
      case Type::kBool: return value.boolean ? "1" : "";
      case Type::kInt: return std::to_string(value.integer);
      case Type::kFloat: return std::to_string(value.real);
      case Type::kList: return CoerceList(value.list);
      default: break;
    }
  }
  Fail(fmt::format("cannot turn {} into a string", Describe(value)));
}

std::string Evaluator::CoerceAttrs(const Value& value, Coercion coercion) {
  if (const Attr* function = Find(value.attrs, "__toString")) {
    return Coerce(Call(function->value, New(value)), coercion);
  }
  if (const Attr* path = Find(value.attrs, "outPath")) return Coerce(Force(path->value), coercion);
  Fail("cannot turn a set into a string");
}

std::string Evaluator::CoerceList(List list) {
  std::string text;
  for (size_t i = 0; i < list.size(); ++i) {
    const Value& element = Force(list[i]);
    text += Coerce(element, Coercion::kToString);
    CheckRoomFor(text.size());
    const bool empty_list = element.type == Type::kList && element.list.empty();
    if (i + 1 < list.size() && !empty_list) text += ' ';
  }
  return text;
}

}  // namespace kiln::nix
