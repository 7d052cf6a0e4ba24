#include "kernels/shared_state.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/text.h"
#include "binary/demangle.h"
#include "kernels/ptx.h"
#include "kernels/tokens.h"

namespace kiln::kernels {
namespace {

using prune::IsName;
using prune::Symbol;

// "f(int)::table" and "ns::table<float>" give "table".
std::string UnqualifiedName(std::string_view symbol) {
  std::string name = binary::Demangle(symbol);
  for (int depth = 0; !name.empty() && (depth > 0 || name.back() == '>'); name.pop_back()) {
    depth += (name.back() == '>') - (name.back() == '<');
  }
  return name.substr(name.find_last_of(": ") + 1);
}

// String literals, the initial values of local arrays, and the tables of the maths library.
bool IsCompilersConstant(std::string_view symbol) {
  return symbol.starts_with("$str") || symbol.starts_with("__unnamed_") ||
         symbol.starts_with("__const_") || symbol.starts_with("__cudart_");
}

// A static local of a kernel belongs to that instance alone.
bool IsLocalOf(std::string_view variable, std::string_view kernel) {
  return variable.starts_with("_ZZ") && kernel.starts_with("_Z") &&
         variable.substr(3).starts_with(kernel.substr(2));
}

bool IsEmptyObject(const PtxItem& variable) {
  return variable.name.starts_with("_ZN") && Contains(variable.name, "_INTERNAL_") &&
         Contains(variable.text, ".b8 ") && variable.text.ends_with("[1];");
}

// Which names belong only to constants, among the variables that may be on the device.
class ConstantNames {
 public:
  explicit ConstantNames(const Tokens& tokens) : tokens_(tokens) {
    FindClassesWithMutableMembers();
    Index start = 1;
    for (Index at = 1, read_to = 0; at < tokens.end; ++at) {
      if (tokens[at] == ';' || tokens[at] == '{' || tokens[at] == '}') start = at + 1;
      const bool marks = tokens[at] == prune::kStatic || tokens[at] == prune::kConstexpr ||
                         IsAttribute(tokens, at, "device") || IsAttribute(tokens, at, "constant") ||
                         IsAttribute(tokens, at, "managed");
      if (marks && start > read_to) ReadDeclaration(read_to = start);
    }
  }

  // Libraries have many empty constants, such as `ranges::swap`, with the names of functions.
  bool Has(const PtxItem& variable) const {
    const Symbol symbol = tokens_.symbols.Find(UnqualifiedName(variable.name));
    return constants_.contains(symbol) && (IsEmptyObject(variable) || !others_.contains(symbol));
  }

 private:
  void FindClassesWithMutableMembers() {
    for (Index at = 1; at < tokens_.end; ++at) {
      if (tokens_[at] != prune::kClassKey) continue;
      Index name = at + 1;
      while (tokens_[name] == prune::kAttribute) name = tokens_.After(name + 1);
      Index open = name;
      while (open < tokens_.end && tokens_[open] != '{' && tokens_[open] != ';' &&
             tokens_[open] != prune::kClassKey && tokens_[open] != '(') {
        ++open;
      }
      if (tokens_[open] != '{') continue;
      for (Index member = open + 1; member < tokens_.After(open); member = tokens_.After(member)) {
        if (IsWord(tokens_, member, "mutable")) with_mutable_members_.insert(tokens_[name]);
      }
    }
  }

  // Where unsure, it takes a name for that of a variable, and that for one that may change.
  void ReadDeclaration(Index at) {
    bool always_const = false, is_const = false, may_change = false, in_initializer = false;
    bool is_pointer = false, type_is_const = false;
    std::vector<std::pair<Symbol, bool>> names;
    for (int angles = 0; at < tokens_.end && tokens_[at] != ';' && tokens_[at] != '}';
         at = tokens_.After(at)) {
      const Symbol symbol = tokens_[at], next = tokens_[at + 1];
      if (symbol == '{' && !in_initializer && IsFunctionBody(at)) return;
      if (!in_initializer) angles = std::max(0, angles + (symbol == '<') - (symbol == '>'));
      if (symbol == prune::kStatic) angles = 0;  // It followed a label such as `case a < b:`.
      if (angles > 0) continue;
      if (symbol == ',') {
        in_initializer = is_pointer = false;
        is_const = type_is_const;
      }
      in_initializer = in_initializer || symbol == '=';
      if (in_initializer) continue;
      always_const = always_const || symbol == prune::kConstexpr;
      is_pointer = is_pointer || symbol == '*';
      is_const = symbol == prune::kConst || (is_const && symbol != '*');
      if (!is_pointer) type_is_const = is_const;
      may_change = may_change || IsWord(tokens_, at, "volatile") ||
                   IsAttribute(tokens_, at, "managed") || with_mutable_members_.contains(symbol);
      if (symbol == '(' && next == '*') {  // As in `int (*name)(int)`.
        for (Index inner = at; inner < tokens_.After(at); ++inner) {
          if (IsName(tokens_[inner])) names.emplace_back(tokens_[inner], always_const);
        }
      }
      const bool declares = next == ';' || next == ',' || next == '=' || next == '[' ||
                            next == '{' || next == '(' || next == '<' || next == prune::kAttribute;
      if (IsName(symbol) && declares) names.emplace_back(symbol, always_const || is_const);
    }
    for (const auto& [name, constant] : names) {
      (constant && !may_change ? constants_ : others_).insert(name);
    }
  }

  bool IsFunctionBody(Index brace) const {
    const Symbol after = tokens_[tokens_.After(brace)];
    const bool names_variable =
        (IsName(after) || after == '*') &&
        (tokens_[brace - 1] == prune::kClassKey || tokens_[brace - 2] == prune::kClassKey);
    return after != ';' && after != ',' && !names_variable;
  }

  const Tokens& tokens_;
  std::set<Symbol> with_mutable_members_, constants_, others_;
};

// How often each name stands outside the functions that only a GPU runs.
std::map<Symbol, int> CountHostMentions(const Tokens& tokens, const std::set<Symbol>& names) {
  std::map<Symbol, int> counts;
  bool on_device = false, on_host = false;
  for (Index at = 1; at < tokens.end; ++at) {
    const Symbol symbol = tokens[at];
    on_device = on_device || IsAttribute(tokens, at, "device") || IsAttribute(tokens, at, "global");
    on_host = on_host || IsAttribute(tokens, at, "host");
    if (names.contains(symbol)) ++counts[symbol];
    if (symbol == '{' && on_device && !on_host) at = tokens.After(at) - 1;
    if (symbol == ';' || symbol == '{' || symbol == '}') on_device = on_host = false;
  }
  return counts;
}

// The host can overwrite even a constant, if it is in constant memory or has no value of its own.
bool IsMadeToBeFilled(const PtxItem& variable) {
  return !IsEmptyObject(variable) && (variable.body.empty() || Contains(variable.text, ".const "));
}

}  // namespace

std::string WhyKernelsShareState(std::string_view ptx, std::string_view device_text) {
  const std::vector<PtxItem> items = OutlinePtx(ptx);
  std::map<std::string_view, const PtxItem*> named;
  for (const PtxItem& item : items) {
    if (item.kind != PtxItem::kOther) named[item.name] = &item;
  }
  std::string why;
  std::set<std::string_view> variables;
  for (const PtxItem& item : items) {
    if (item.kind == PtxItem::kOther) continue;
    bool in_call = false;
    VisitPtxTokens(item.body, [&](std::string_view token) {
      in_call = token == "call" || token == "call.uni" || (in_call && token != ";");
      if (token == ".callprototype" || token == ".calltargets") {
        why = "its GPU code calls a function through a pointer";
      }
      const auto found = token[0] == '%' || token[0] == '.' ? named.end() : named.find(token);
      if (found == named.end()) return;
      if (found->second->kind == PtxItem::kVariable) {
        if (!IsCompilersConstant(token) && !IsLocalOf(token, item.name)) variables.insert(token);
      } else if (!in_call) {
        why = "its GPU code takes the address of " + binary::Demangle(token);
      }
    });
  }
  if (!why.empty() || variables.empty()) return why;
  const std::optional<Tokens> tokens = TokenizeAll(device_text);
  if (!tokens) return "its text cannot be read";
  const ConstantNames constants(*tokens);
  for (const std::string_view variable : variables) {
    if (constants.Has(*named.at(variable))) continue;
    return "its kernels may share the variable " + binary::Demangle(variable);
  }
  return "";
}

std::string WhyHostSharesState(std::string_view ptx, std::string_view host_text) {
  std::vector<PtxItem> variables = OutlinePtx(ptx);
  std::erase_if(variables, [](const PtxItem& item) {
    return item.kind != PtxItem::kVariable || IsCompilersConstant(item.name) ||
           item.name.starts_with("_ZZ");
  });
  if (variables.empty()) return "";
  const std::optional<Tokens> tokens = TokenizeAll(host_text);
  if (!tokens) return "its text cannot be read";
  const ConstantNames constants(*tokens);
  std::map<Symbol, std::string_view> suspects;
  std::set<Symbol> names;
  for (const PtxItem& variable : variables) {
    const std::string name = UnqualifiedName(variable.name);
    if (constants.Has(variable) && !IsMadeToBeFilled(variable)) continue;
    const Symbol symbol = tokens->symbols.Find(name);
    const bool unreadable = name.starts_with("_Z");
    if (unreadable || Contains(variable.text, ".managed")) {
      return "its host code may use the variable " + binary::Demangle(variable.name);
    }
    suspects[symbol] = variable.name;
    names.insert(symbol);
  }
  for (const auto& [symbol, count] : CountHostMentions(*tokens, names)) {
    // One is its declaration.
    if (count > 1)
      return "its host code may use the variable " + binary::Demangle(suspects[symbol]);
  }
  return "";
}

}  // namespace kiln::kernels
