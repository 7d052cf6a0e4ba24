// The evaluator's walk over the syntax tree.

#include <fmt/format.h>

#include <algorithm>

#include "nix/evaluator.h"

namespace kiln::nix {
namespace {

Scope* Outer(Scope* scope, int levels) {
  for (; levels > 0; --levels) scope = scope->parent;
  return scope;
}

Value Thunk(const Expr& expr, Scope* scope) {
  return {.type = Type::kThunk, .closure = {&expr, scope}};
}

}  // namespace

// Keeps a call in the chain that errors show for as long as it lasts.
class Evaluator::Frame {
 public:
  explicit Frame(Evaluator& evaluator) : evaluator_(evaluator) {
    if (evaluator.calls_.size() >= evaluator.limits_.call_depth) {
      evaluator.Fail(fmt::format("infinite recursion: calls are nested past the depth limit of {}",
                                 evaluator.limits_.call_depth));
    }
    evaluator.calls_.push_back(evaluator.position_);
  }
  ~Frame() {
    evaluator_.position_ = evaluator_.calls_.back();
    evaluator_.calls_.pop_back();
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

 private:
  Evaluator& evaluator_;
};

const Value& Evaluator::Force(Value* value) {
  if (value->IsKnown()) return *value;
  if (value->type == Type::kInProgress) Fail("infinite recursion: this value depends on itself");
  const Value pending = *value;
  const Position caller = position_;
  value->type = Type::kInProgress;
  try {
    *value = pending.type == Type::kThunk
                 ? Eval(*pending.closure.expr, pending.closure.scope)
                 : Call(pending.application.function, pending.application.argument);
  } catch (...) {
    *value = pending;  // After builtins.tryEval it may be forced again.
    throw;
  }
  position_ = caller;
  return *value;
}

Value* Evaluator::Delay(const Expr& expr, Scope* scope) {
  if (expr.kind == Expr::Kind::kLiteral) return New(expr.literal);
  if (expr.kind == Expr::Kind::kVariable && expr.with == nullptr) {
    // The variable's own cell, so that it keeps its identity. It is null while a `let` is set up.
    if (Value* cell = Outer(scope, expr.level)->slots[expr.slot]) return cell;
  }
  return New(Thunk(expr, scope));
}

Value Evaluator::Eval(const Expr& expr, Scope* scope) {
  position_ = expr.position;
  CountSteps();
  const std::vector<Expr*>& operands = expr.operands;
  switch (expr.kind) {
    case Expr::Kind::kLiteral: return expr.literal;
    case Expr::Kind::kVariable: return EvalVariable(expr, scope);
    case Expr::Kind::kString:
    case Expr::Kind::kPath: return EvalText(expr, scope);
    case Expr::Kind::kList: return EvalList(expr, scope);
    case Expr::Kind::kAttrs: return EvalAttrs(expr, scope);
    case Expr::Kind::kLet: return Eval(*operands[0], EvalRecursiveScope(expr, scope));
    case Expr::Kind::kLambda: return {.type = Type::kLambda, .closure = {&expr, scope}};
    case Expr::Kind::kSelect:
    case Expr::Kind::kHasAttr: return EvalSelect(expr, scope);
    case Expr::Kind::kWith: {
      Scope* inner = NewScope(scope, 1);
      inner->slots[0] = Delay(*operands[0], scope);
      return Eval(*operands[1], inner);
    }
    case Expr::Kind::kCall: {
      const Value function = Eval(*operands[0], scope);
      position_ = expr.position;
      return Apply(function, Delay(*operands[1], scope));
    }
    case Expr::Kind::kAssert:
    case Expr::Kind::kIf:
    case Expr::Kind::kNot:
    case Expr::Kind::kAnd:
    case Expr::Kind::kOr:
    case Expr::Kind::kImplies: return EvalLogic(expr, scope);
    default: return EvalBinary(expr, scope);
  }
}

Value Evaluator::EvalAs(Type type, const Expr& expr, Scope* scope) {
  const Value value = Eval(expr, scope);
  position_ = expr.position;
  return Expect(value, type);
}

Value Evaluator::EvalVariable(const Expr& expr, Scope* scope) {
  if (expr.with == nullptr) return Force(Outer(scope, expr.level)->slots[expr.slot]);
  for (const Expr* link = &expr; link->with != nullptr; link = link->with) {
    scope = Outer(scope, link->level);
    if (const Attr* found = Find(AsAttrs(scope->slots[0]), expr.text)) return Force(found->value);
  }
  Fail(fmt::format("undefined variable '{}': no `with` around it has that name", expr.text));
}

Value Evaluator::EvalText(const Expr& expr, Scope* scope) {
  const bool is_path = expr.kind == Expr::Kind::kPath;
  std::string text;
  for (const Expr* part : expr.operands) {
    const Value value = Eval(*part, scope);
    position_ = part->position;
    text += Coerce(value, is_path ? Coercion::kPathName : Coercion::kInterpolation);
    CheckRoomFor(text.size());
  }
  return is_path ? MakePath(text) : MakeString(text);
}

Value Evaluator::EvalList(const Expr& expr, Scope* scope) {
  const std::span<Value*> elements = Allocate<Value*>(expr.operands.size());
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = Delay(*expr.operands[i], scope);
  return Value::ListView(elements);
}

Scope* Evaluator::EvalRecursiveScope(const Expr& expr, Scope* scope) {
  Scope* inner = NewScope(scope, expr.bindings.size());
  size_t slot = 0;
  for (const auto& [name, binding] : expr.bindings) {
    inner->slots[slot++] = Delay(*binding.value, binding.inherited ? scope : inner);
  }
  return inner;
}

Value Evaluator::EvalAttrs(const Expr& expr, Scope* scope) {
  if (expr.recursive) scope = EvalRecursiveScope(expr, scope);
  std::vector<Attr> attrs;
  for (const auto& [name, binding] : expr.bindings) {
    Value* value = expr.recursive ? scope->slots[attrs.size()] : Delay(*binding.value, scope);
    attrs.push_back({name, value, binding.position});
  }
  for (const DynamicBinding& binding : expr.dynamic_bindings) {
    const Value name = Eval(*binding.name, scope);
    if (name.type == Type::kNull) continue;
    position_ = binding.name->position;
    if (std::ranges::count(attrs, Expect(name, Type::kString).text, &Attr::name) > 0) {
      Fail(fmt::format("'{}' is already defined", name.text));
    }
    attrs.push_back({name.text, Delay(*binding.value, scope), position_});
  }
  return MakeAttrs(std::move(attrs));
}

Value Evaluator::EvalSelect(const Expr& expr, Scope* scope) {
  const bool only_asks = expr.kind == Expr::Kind::kHasAttr;
  Value subject = Eval(*expr.operands[0], scope);
  Value* current = &subject;
  for (const AttrName& step : expr.path) {
    const std::string_view name =
        step.dynamic == nullptr ? step.name : EvalAs(Type::kString, *step.dynamic, scope).text;
    position_ = expr.position;
    const Value& set = Force(current);
    const Attr* found = set.type == Type::kAttrs ? Find(set.attrs, name) : nullptr;
    if (found == nullptr && only_asks) return Value::Bool(false);
    if (found == nullptr && expr.operands.size() > 1) return Eval(*expr.operands[1], scope);
    current = found != nullptr ? found->value : Require(AsAttrs(current), name);
  }
  return only_asks ? Value::Bool(true) : Force(current);
}

Value Evaluator::EvalLogic(const Expr& expr, Scope* scope) {
  const auto test = [&](size_t i) { return EvalAs(Type::kBool, *expr.operands[i], scope).boolean; };
  switch (expr.kind) {
    case Expr::Kind::kIf: return Eval(*expr.operands[test(0) ? 1 : 2], scope);
    case Expr::Kind::kNot: return Value::Bool(!test(0));
    case Expr::Kind::kAnd: return Value::Bool(test(0) && test(1));
    case Expr::Kind::kOr: return Value::Bool(test(0) || test(1));
    case Expr::Kind::kImplies: return Value::Bool(!test(0) || test(1));
    default:
      if (!test(0)) Throw(fmt::format("assertion '{}' failed", expr.text));
      return Eval(*expr.operands[1], scope);
  }
}

Value Evaluator::EvalBinary(const Expr& expr, Scope* scope) {
  Value left = Eval(*expr.operands[0], scope);
  Value right = Eval(*expr.operands[1], scope);
  position_ = expr.position;
  switch (expr.kind) {
    case Expr::Kind::kEqual: return Value::Bool(Equal(&left, &right));
    case Expr::Kind::kLess: return Value::Bool(Less(left, right));
    case Expr::Kind::kAdd: return Add(left, right);
    case Expr::Kind::kUpdate: return Update(AsAttrs(&left), AsAttrs(&right));
    case Expr::Kind::kConcat: {
      const std::span<Value*> both = Allocate<Value*>(AsList(&left).size() + AsList(&right).size());
      std::ranges::copy(right.list, std::ranges::copy(left.list, both.begin()).out);
      return Value::ListView(both);
    }
    default: return Arithmetic(expr.kind, left, right);
  }
}

Value Evaluator::Call(Value* function, Value* argument) {
  CountSteps();
  return Apply(Force(function), argument);
}

Value Evaluator::Call(Value* function, Value* first, Value* second) {
  return Apply(Call(function, first), second);
}

Value* Evaluator::CallLater(Value* function, Value* argument) {
  return New({.type = Type::kApplication, .application = {function, argument}});
}

Value Evaluator::Apply(const Value& function, Value* argument) {
  const Frame frame(*this);
  if (function.type == Type::kLambda) {
    return Eval(*function.closure.expr->operands[0], BindArguments(function.closure, argument));
  }
  if (function.type == Type::kBuiltin) return ApplyBuiltin(function.partial, argument);
  const Attr* functor = function.type == Type::kAttrs ? Find(function.attrs, "__functor") : nullptr;
  if (functor == nullptr) {
    Fail(fmt::format("{} is called here, but it is not a function", Describe(function)));
  }
  return Call(functor->value, New(function), argument);
}

Value Evaluator::ApplyBuiltin(const Value::Partial& partial, Value* argument) {
  const std::span<Value*> arguments = Allocate<Value*>(partial.arguments.size() + 1);
  *std::ranges::copy(partial.arguments, arguments.begin()).out = argument;
  if (arguments.size() == partial.builtin->arity) return partial.builtin->run(*this, arguments);
  return {.type = Type::kBuiltin, .partial = {partial.builtin, arguments}};
}

Scope* Evaluator::BindArguments(const Value::Closure& lambda, Value* argument) {
  const Expr& expr = *lambda.expr;
  Scope* scope = NewScope(lambda.scope, expr.bindings.size() + 1);
  scope->slots.back() = argument;
  if (!expr.has_formals) return scope;

  const Attrs given = AsAttrs(argument);
  const auto function = [&] {
    return expr.position.source->internal ? "this function"
                                          : "the function at " + expr.position.ToString();
  };
  size_t slot = 0;
  for (const auto& [name, formal] : expr.bindings) {
    const Attr* found = Find(given, name);
    if (found == nullptr && formal.value == nullptr) {
      Fail(fmt::format("{} needs the argument '{}'", function(), name));
    }
    scope->slots[slot++] = found != nullptr ? found->value : Delay(*formal.value, scope);
  }
  if (expr.has_ellipsis) return scope;
  for (const Attr& attr : given) {
    if (expr.bindings.contains(attr.name)) continue;
    Fail(fmt::format("{} takes no argument '{}'", function(), attr.name));
  }
  return scope;
}

}  // namespace kiln::nix
