#include <fmt/format.h>

#include <algorithm>

#include "nix/builtins.h"

namespace kiln::nix {
namespace {

bool Holds(Evaluator& e, Value* predicate, Value* element) {
  return e.Expect(e.Call(predicate, element), Type::kBool).boolean;
}

Value ElementAt(Evaluator& e, List list, std::int64_t index) {
  if (index < 0 || index >= std::ssize(list)) {
    e.Fail(fmt::format("index {} is outside a list of length {}", index, list.size()));
  }
  return e.Force(list[index]);
}

Value Tail(Evaluator& e, List args) {
  const List list = e.AsList(args[0]);
  if (list.empty()) e.Fail("an empty list has no tail");
  return Value::ListView(list.subspan(1));
}

Value MapList(Evaluator& e, List args) {
  std::vector<Value*> results;
  for (Value* element : e.AsList(args[1])) results.push_back(e.CallLater(args[0], element));
  return e.MakeList(results);
}

Value GenerateList(Evaluator& e, List args) {
  const std::int64_t length = e.AsInt(args[1]);
  if (length < 0) e.Fail(fmt::format("cannot make a list of length {}", length));
  e.CheckRoomFor(length, 2 * (sizeof(Value) + sizeof(void*)));
  std::vector<Value*> results(length);
  for (std::int64_t i = 0; i < length; ++i) results[i] = e.CallLater(args[0], e.New(Value::Int(i)));
  return e.MakeList(results);
}

Value Filter(Evaluator& e, List args) {
  std::vector<Value*> kept;
  for (Value* element : e.AsList(args[1])) {
    if (Holds(e, args[0], element)) kept.push_back(element);
  }
  return e.MakeList(kept);
}

Value Partition(Evaluator& e, List args) {
  std::vector<Value*> right;
  std::vector<Value*> wrong;
  for (Value* element : e.AsList(args[1])) {
    (Holds(e, args[0], element) ? right : wrong).push_back(element);
  }
  return e.MakeAttrs({{"right", e.New(e.MakeList(right))}, {"wrong", e.New(e.MakeList(wrong))}});
}

Value ConcatLists(Evaluator& e, List lists) {
  std::vector<Value*> all;
  for (Value* list : lists) {
    const List elements = e.AsList(list);
    e.CheckRoomFor(all.size() + elements.size(), sizeof(void*));
    all.insert(all.end(), elements.begin(), elements.end());
  }
  return e.MakeList(all);
}

Value FoldLeft(Evaluator& e, List args) {
  Value* sum = args[1];
  for (Value* element : e.AsList(args[2])) sum = e.New(e.Call(args[0], sum, element));
  return e.Force(sum);
}

// Our own merge sort, since the standard's may leave its bounds if the order is inconsistent.
std::vector<Value*> Sorted(Evaluator& e, Value* before, List list) {
  if (list.size() < 2) return {list.begin(), list.end()};
  const std::vector<Value*> left = Sorted(e, before, list.first(list.size() / 2));
  const std::vector<Value*> right = Sorted(e, before, list.subspan(list.size() / 2));
  std::vector<Value*> merged;
  auto l = left.begin();
  auto r = right.begin();
  while (l != left.end() && r != right.end()) {
    merged.push_back(e.Expect(e.Call(before, *r, *l), Type::kBool).boolean ? *r++ : *l++);
  }
  merged.insert(merged.end(), l, left.end());
  merged.insert(merged.end(), r, right.end());
  return merged;
}

Value GenericClosure(Evaluator& e, List args) {
  const Attrs spec = e.AsAttrs(args[0]);
  const List start = e.AsList(e.Require(spec, "startSet"));
  std::deque<Value*> pending(start.begin(), start.end());
  const auto less = [&](const Value& a, const Value& b) { return e.Less(a, b); };
  std::set<Value, decltype(less)> keys(less);
  std::vector<Value*> closure;
  for (; !pending.empty(); pending.pop_front()) {
    Value* item = pending.front();
    if (!keys.insert(e.Force(e.Require(e.AsAttrs(item), "key"))).second) continue;
    closure.push_back(item);
    const List next = e.Expect(e.Call(e.Require(spec, "operator"), item), Type::kList).list;
    e.CountSteps(next.size());
    pending.insert(pending.end(), next.begin(), next.end());
  }
  return e.MakeList(closure);
}

}  // namespace

std::vector<Builtin> ListBuiltins() {
  return {
      {"length", 1, [](Evaluator& e, List args) { return Value::Int(e.AsList(args[0]).size()); }},
      {"head", 1, [](Evaluator& e, List args) { return ElementAt(e, e.AsList(args[0]), 0); }},
      {"elemAt", 2,
       [](Evaluator& e, List args) { return ElementAt(e, e.AsList(args[0]), e.AsInt(args[1])); }},
      {"tail", 1, Tail},
      {"map", 2, MapList},
      {"genList", 2, GenerateList},
      {"filter", 2, Filter},
      {"partition", 2, Partition},
      {"foldl'", 3, FoldLeft},
      {"genericClosure", 1, GenericClosure},
      {"concatLists", 1, [](Evaluator& e, List args) { return ConcatLists(e, e.AsList(args[0])); }},
      {"concatMap", 2,
       [](Evaluator& e, List args) { return ConcatLists(e, MapList(e, args).list); }},
      {"sort", 2,
       [](Evaluator& e, List args) { return e.MakeList(Sorted(e, args[0], e.AsList(args[1]))); }},
      {"elem", 2,
       [](Evaluator& e, List args) {
         const auto matches = [&](Value* element) { return e.Equal(args[0], element); };
         return Value::Bool(std::ranges::any_of(e.AsList(args[1]), matches));
       }},
      {"any", 2,
       [](Evaluator& e, List args) {
         const auto holds = [&](Value* element) { return Holds(e, args[0], element); };
         return Value::Bool(std::ranges::any_of(e.AsList(args[1]), holds));
       }},
      {"all", 2,
       [](Evaluator& e, List args) {
         const auto holds = [&](Value* element) { return Holds(e, args[0], element); };
         return Value::Bool(std::ranges::all_of(e.AsList(args[1]), holds));
       }},
  };
}

}  // namespace kiln::nix
