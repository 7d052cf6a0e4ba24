#include "nix/builtins.h"

namespace kiln::nix {
namespace {

using Groups = std::map<std::string_view, std::vector<Value*>>;

Value AttrNames(Evaluator& e, List args) {
  std::vector<Value*> names;
  for (const Attr& attr : e.AsAttrs(args[0])) names.push_back(e.New(Value::StringView(attr.name)));
  return e.MakeList(names);
}

Value AttrValues(Evaluator& e, List args) {
  std::vector<Value*> values;
  for (const Attr& attr : e.AsAttrs(args[0])) values.push_back(attr.value);
  return e.MakeList(values);
}

Value MapAttrs(Evaluator& e, Value* function, Attrs attrs) {
  std::vector<Attr> results(attrs.begin(), attrs.end());
  for (Attr& attr : results) {
    Value* name = e.New(Value::StringView(attr.name));
    attr.value = e.CallLater(e.CallLater(function, name), attr.value);
  }
  return e.MakeAttrs(std::move(results));
}

Value ListToAttrs(Evaluator& e, List args) {
  std::vector<Attr> attrs;
  std::set<std::string_view> seen;
  for (Value* element : e.AsList(args[0])) {
    const Attrs pair = e.AsAttrs(element);
    const std::string_view name = e.AsString(e.Require(pair, "name"));
    if (seen.insert(name).second) attrs.push_back({name, e.Require(pair, "value")});
  }
  return e.MakeAttrs(std::move(attrs));
}

Value RemoveAttrs(Evaluator& e, List args) {
  const Attrs attrs = e.AsAttrs(args[0]);
  std::set<std::string_view> names;
  for (Value* name : e.AsList(args[1])) names.insert(e.AsString(name));
  std::vector<Attr> kept;
  for (const Attr& attr : attrs) {
    if (!names.contains(attr.name)) kept.push_back(attr);
  }
  return e.MakeAttrs(std::move(kept));
}

Value IntersectAttrs(Evaluator& e, List args) {
  const Attrs names = e.AsAttrs(args[0]);
  const Attrs values = e.AsAttrs(args[1]);
  e.CountSteps(names.size());
  std::vector<Attr> kept;
  for (const Attr& attr : names) {
    if (const Attr* found = Find(values, attr.name)) kept.push_back(*found);
  }
  return e.MakeAttrs(std::move(kept));
}

Value CatAttrs(Evaluator& e, List args) {
  const std::string_view name = e.AsString(args[0]);
  std::vector<Value*> values;
  for (Value* set : e.AsList(args[1])) {
    e.CountSteps();
    if (const Attr* found = Find(e.AsAttrs(set), name)) values.push_back(found->value);
  }
  return e.MakeList(values);
}

Value SetOfLists(Evaluator& e, const Groups& groups) {
  std::vector<Attr> attrs;
  for (const auto& [name, members] : groups) attrs.push_back({name, e.New(e.MakeList(members))});
  return e.MakeAttrs(std::move(attrs));
}

Value GroupBy(Evaluator& e, List args) {
  Groups groups;
  for (Value* element : e.AsList(args[1])) {
    groups[e.Expect(e.Call(args[0], element), Type::kString).text].push_back(element);
  }
  return SetOfLists(e, groups);
}

Value ZipAttrsWith(Evaluator& e, List args) {
  Groups groups;
  for (Value* set : e.AsList(args[1])) {
    e.CountSteps(e.AsAttrs(set).size());
    for (const Attr& attr : set->attrs) groups[attr.name].push_back(attr.value);
  }
  return MapAttrs(e, args[0], SetOfLists(e, groups).attrs);
}

Value AttrPosition(Evaluator& e, List args) {
  const Attr* attr = Find(e.AsAttrs(args[1]), e.AsString(args[0]));
  if (attr == nullptr || attr->position.source == nullptr) return {};
  return e.MakeAttrs({{"file", e.New(Value::StringView(attr->position.source->name))},
                      {"line", e.New(Value::Int(attr->position.Line()))},
                      {"column", e.New(Value::Int(attr->position.Column()))}});
}

}  // namespace

std::vector<Builtin> SetBuiltins() {
  return {
      {"attrNames", 1, AttrNames},
      {"attrValues", 1, AttrValues},
      {"listToAttrs", 1, ListToAttrs},
      {"removeAttrs", 2, RemoveAttrs},
      {"intersectAttrs", 2, IntersectAttrs},
      {"catAttrs", 2, CatAttrs},
      {"groupBy", 2, GroupBy},
      {"zipAttrsWith", 2, ZipAttrsWith},
      {"unsafeGetAttrPos", 2, AttrPosition},
      {"mapAttrs", 2,
       [](Evaluator& e, List args) { return MapAttrs(e, args[0], e.AsAttrs(args[1])); }},
      {"getAttr", 2,
       [](Evaluator& e, List args) {
         return e.Force(e.Require(e.AsAttrs(args[1]), e.AsString(args[0])));
       }},
      {"hasAttr", 2,
       [](Evaluator& e, List args) {
         return Value::Bool(Find(e.AsAttrs(args[1]), e.AsString(args[0])) != nullptr);
       }},
  };
}

}  // namespace kiln::nix
