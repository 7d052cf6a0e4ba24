#include <fmt/format.h>

#include <optional>

#include "base/text.h"
#include "nix/stack.h"
#include "nix/syntax.h"

namespace kiln::nix {
namespace {

// Mirrors the chain of Scope objects that evaluation will build.
class Resolver {
 public:
  explicit Resolver(Attrs globals) : globals_(globals) {}

  void Visit(Expr& node) {
    if (std::exchange(node.resolved, true)) return;
    if (StackIsLow()) ThrowSyntaxError(node.position, "expressions are nested too deeply");
    if (node.kind == Expr::Kind::kVariable) return Resolve(node);

    // First what lies outside the node's own scope.
    if (node.kind == Expr::Kind::kWith) {
      Visit(*node.operands[0]);
      if (LinkToWith(node)) ++node.level;
    }
    for (auto& [name, binding] : node.bindings) {
      if (binding.inherited) Visit(*binding.value);
    }

    const bool opens_scope =
        node.recursive || node.kind == Expr::Kind::kLambda || node.kind == Expr::Kind::kWith;
    if (opens_scope) scopes_.push_back(&node);
    for (auto& [name, binding] : node.bindings) {
      if (binding.value != nullptr) Visit(*binding.value);
    }
    for (const DynamicBinding& binding : node.dynamic_bindings) {
      Visit(*binding.name);
      Visit(*binding.value);
    }
    for (const AttrName& name : node.path) {
      if (name.dynamic != nullptr) Visit(*name.dynamic);
    }
    for (Expr* operand : node.operands) Visit(*operand);
    if (opens_scope) scopes_.pop_back();
  }

 private:
  static std::optional<int> SlotIn(const Expr& scope, const std::string& name) {
    const auto found = scope.bindings.find(name);
    const bool whole_argument = scope.kind == Expr::Kind::kLambda && scope.text == name;
    if (found == scope.bindings.end() && !whole_argument) return std::nullopt;
    return static_cast<int>(std::distance(scope.bindings.begin(), found));
  }

  bool LinkToWith(Expr& node) const {
    node.level = 0;
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope, ++node.level) {
      if ((*scope)->kind != Expr::Kind::kWith) continue;
      node.with = *scope;
      return true;
    }
    return false;
  }

  // A `with` never shadows another binding, however far out that is.
  void Resolve(Expr& variable) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope, ++variable.level) {
      if (const std::optional<int> slot = SlotIn(**scope, variable.text)) {
        variable.slot = *slot;
        return;
      }
    }
    if (const Attr* global = Find(globals_, variable.text)) {
      variable.slot = static_cast<int>(global - globals_.data());
    } else if (!LinkToWith(variable)) {
      ThrowUndefined(variable);
    }
  }

  [[noreturn]] void ThrowUndefined(const Expr& variable) const {
    Strings names;
    for (const Expr* scope : scopes_) {
      for (const auto& [name, binding] : scope->bindings) names.push_back(name);
    }
    const std::string close = ClosestMatch(variable.text, names);
    ThrowSyntaxError(variable.position, fmt::format("undefined variable '{}'", variable.text),
                     close.empty() ? "add it to the arguments, or put it in quotes if it is text"
                                   : fmt::format("did you mean '{}'?", close));
  }

  Attrs globals_;
  std::vector<const Expr*> scopes_;
};

}  // namespace

void ResolveVariables(SyntaxTree& tree, Attrs globals) { Resolver(globals).Visit(*tree.root); }

}  // namespace kiln::nix
