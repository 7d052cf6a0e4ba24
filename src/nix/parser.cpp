// Recursive descent, with precedence climbing for the operators. `a > b`, `a != b` and `-a` have no
// node of their own: they become `b < a`, `!(a == b)` and `0 - a`.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "nix/indentation.h"
#include "nix/scanner.h"
#include "nix/stack.h"
#include "nix/syntax.h"

namespace kiln::nix {
namespace {

using Kind = Expr::Kind;

struct Operator {
  std::string_view symbol;
  Kind kind;
  int precedence;
  enum Grouping : std::uint8_t { kLeft, kRight, kNone } grouping = kLeft;
  bool swapped = false;
  bool negated = false;
};

constexpr int kNotPrecedence = 7;
constexpr int kMinusPrecedence = 12;
constexpr std::array<Operator, 16> kOperators = {{
    {"->", Kind::kImplies, 1, Operator::kRight},
    {"||", Kind::kOr, 2},
    {"&&", Kind::kAnd, 3},
    {"==", Kind::kEqual, 4, Operator::kNone},
    {"!=", Kind::kEqual, 4, Operator::kNone, false, true},
    {"<", Kind::kLess, 5, Operator::kNone},
    {">", Kind::kLess, 5, Operator::kNone, true},
    {"<=", Kind::kLess, 5, Operator::kNone, true, true},
    {">=", Kind::kLess, 5, Operator::kNone, false, true},
    {"//", Kind::kUpdate, 6, Operator::kRight},
    {"+", Kind::kAdd, 8},
    {"-", Kind::kSubtract, 8},
    {"*", Kind::kMultiply, 9},
    {"/", Kind::kDivide, 9},
    {"++", Kind::kConcat, 10, Operator::kRight},
    {"?", Kind::kHasAttr, 11},
}};

class Parser {
 public:
  Parser(SyntaxTree& tree, fs::path folder)
      : tree_(tree), folder_(std::move(folder)), scanner_(tree.source) {}

  Expr* ParseAll() {
    Expr* root = ParseExpr();
    if (scanner_.Peek().kind != Token::Kind::kEnd) Unexpected("the end of the file");
    return root;
  }

 private:
  Expr* Make(Kind kind, Position position, std::vector<Expr*> operands = {}) {
    return &tree_.nodes.emplace_back(Expr{kind, position, std::move(operands)});
  }

  Expr* MakeLiteral(Position position, Value value, std::string text = "") {
    Expr* node = Make(Kind::kLiteral, position);
    node->text = std::move(text);
    node->literal = value;
    if (value.type == Type::kString || value.type == Type::kPath) node->literal.text = node->text;
    return node;
  }

  Expr* MakeText(Position position, std::string text) {
    return MakeLiteral(position, Value::StringView({}), std::move(text));
  }

  Expr* MakeVariable(Position position, std::string_view name) {
    Expr* node = Make(Kind::kVariable, position);
    node->text = name;
    return node;
  }

  Expr* MakeSelect(Position position, Expr* set, std::vector<AttrName> path) {
    Expr* node = Make(Kind::kSelect, position, {set});
    node->path = std::move(path);
    return node;
  }

  [[noreturn]] void Unexpected(std::string_view wanted) {
    const Token& token = scanner_.Peek();
    const std::string found =
        token.kind == Token::Kind::kEnd ? "the end of the file" : fmt::format("'{}'", token.text);
    ThrowSyntaxError(token.position,
                     fmt::format("syntax error: expected {}, but found {}", wanted, found));
  }

  bool Take(std::string_view symbol) {
    if (!scanner_.Peek().Is(symbol)) return false;
    scanner_.Next();
    return true;
  }

  void Expect(std::string_view symbol) {
    if (!Take(symbol)) Unexpected(fmt::format("'{}'", symbol));
  }

  std::string ExpectName() {
    if (scanner_.Peek().kind != Token::Kind::kName) Unexpected("a name");
    return std::string(scanner_.Next().text);
  }

  Expr* ParseUntil(std::string_view symbol) {
    Expr* node = ParseExpr();
    Expect(symbol);
    return node;
  }

  void CheckDepth() {
    if (StackIsLow()) ThrowSyntaxError(scanner_.position(), "expressions are nested too deeply");
  }

  Expr* ParseExpr() {
    CheckDepth();
    const Position start = scanner_.Peek().position;
    if (AtLambda()) return ParseLambda();
    if (Take("assert")) return ParseAssert(start);
    if (Take("with")) return Make(Kind::kWith, start, {ParseUntil(";"), ParseExpr()});
    if (Take("if")) {
      return Make(Kind::kIf, start, {ParseUntil("then"), ParseUntil("else"), ParseExpr()});
    }
    if (Scanner ahead = scanner_; ahead.Next().Is("let") && !ahead.Next().Is("{")) {
      return ParseLet(scanner_.Next().position);
    }
    return ParseOperators(0);
  }

  Expr* ParseAssert(Position start) {
    const size_t begin = scanner_.position().offset;
    Expr* condition = ParseUntil(";");
    const size_t end = scanner_.position().offset - 1;
    Expr* node = Make(Kind::kAssert, start, {condition, ParseExpr()});
    node->text =
        Join(SplitAny(std::string_view(tree_.source.text).substr(begin, end - begin)), " ");
    return node;
  }

  Expr* ParseLet(Position start) {
    Expr* node = ParseBindings(Make(Kind::kLet, start), true, "in");
    if (!node->dynamic_bindings.empty()) {
      ThrowSyntaxError(node->dynamic_bindings[0].name->position,
                       "a name in `let` cannot be computed");
    }
    node->operands = {ParseExpr()};
    return node;
  }

  bool AtLambda() {
    Scanner ahead = scanner_;
    const auto at_colon = [&] { return ahead.Peek().Is(":") || ahead.Peek().Is("@"); };
    const Token first = ahead.Next();
    if (first.kind == Token::Kind::kName) return at_colon();
    if (!first.Is("{")) return false;
    const Token second = ahead.Next();
    if (second.Is("}")) return at_colon();
    if (second.kind != Token::Kind::kName) return second.Is("...");
    const Token third = ahead.Next();
    return third.Is(",") || third.Is("?") || third.Is("}");
  }

  Expr* ParseLambda() {
    Expr* node = Make(Kind::kLambda, scanner_.Peek().position);
    if (scanner_.Peek().Is("{")) {
      ParseFormals(*node);
      if (Take("@")) node->text = ExpectName();
    } else {
      node->text = ExpectName();
      if (Take("@")) ParseFormals(*node);
    }
    if (node->bindings.contains(node->text)) ThrowDuplicate(node->text, node->position);
    Expect(":");
    node->operands = {ParseExpr()};
    return node;
  }

  void ParseFormals(Expr& lambda) {
    lambda.has_formals = true;
    Expect("{");
    while (!scanner_.Peek().Is("}")) {
      lambda.has_ellipsis = Take("...");
      if (lambda.has_ellipsis) break;
      const Position position = scanner_.Peek().position;
      const std::string name = ExpectName();
      const Binding formal{Take("?") ? ParseExpr() : nullptr, position};
      if (!lambda.bindings.emplace(name, formal).second) ThrowDuplicate(name, position);
      if (!Take(",")) break;
    }
    Expect("}");
  }

  const Operator* PeekOperator() {
    const Token& token = scanner_.Peek();
    const auto* found =
        std::ranges::find_if(kOperators, [&](const Operator& op) { return token.Is(op.symbol); });
    return found == kOperators.end() ? nullptr : found;
  }

  Expr* ParseOperators(int least_precedence) {
    CheckDepth();
    Expr* left = ParsePrefixed();
    int closed_precedence = 0;  // `a == b == c` is an error.
    for (const Operator* op = PeekOperator(); op != nullptr && op->precedence >= least_precedence;
         op = PeekOperator()) {
      if (op->precedence == closed_precedence) Unexpected("parentheses around one comparison");
      if (op->grouping == Operator::kNone) closed_precedence = op->precedence;
      left = Make(op->kind, scanner_.Next().position, {left});
      if (op->kind == Kind::kHasAttr) {
        left->path = ParseAttrPath();
        continue;
      }
      left->operands.push_back(
          ParseOperators(op->precedence + (op->grouping == Operator::kRight ? 0 : 1)));
      if (op->swapped) std::ranges::reverse(left->operands);
      if (op->negated) left = Make(Kind::kNot, left->position, {left});
    }
    return left;
  }

  Expr* ParsePrefixed() {
    const Position start = scanner_.Peek().position;
    if (Take("!")) return Make(Kind::kNot, start, {ParseOperators(kNotPrecedence)});
    if (Take("-")) {
      return Make(Kind::kSubtract, start,
                  {MakeLiteral(start, Value::Int(0)), ParseOperators(kMinusPrecedence)});
    }
    Expr* node = ParseSelect();
    while (AtSimple()) node = Make(Kind::kCall, start, {node, ParseSelect()});
    return node;
  }

  bool AtSimple() {
    const Token& token = scanner_.Peek();
    if (token.kind != Token::Kind::kSymbol) return token.kind != Token::Kind::kEnd;
    return token.Is("(") || token.Is("[") || token.Is("{") || token.Is("rec") || token.Is("\"") ||
           token.Is("''");
  }

  Expr* ParseSelect() {
    CheckDepth();
    const Position start = scanner_.Peek().position;
    Expr* node = ParseSimple(start);
    if (!Take(".")) return node;
    node = MakeSelect(start, node, ParseAttrPath());
    if (scanner_.Peek().kind == Token::Kind::kName && scanner_.Peek().text == "or") {
      scanner_.Next();
      node->operands.push_back(ParseSelect());
    }
    return node;
  }

  Expr* ParseSimple(Position start) {
    if (Take("(")) return ParseUntil(")");
    if (Take("\"")) return ParseString(start, false);
    if (Take("''")) return ParseString(start, true);
    if (Take("{")) return ParseBindings(Make(Kind::kAttrs, start), false, "}");
    if (const bool old_let = Take("let"); old_let || Take("rec")) {
      Expect("{");
      Expr* set = ParseBindings(Make(Kind::kAttrs, start), true, "}");
      return old_let ? MakeSelect(start, set, {{"body"}}) : set;
    }
    if (Take("[")) {
      Expr* list = Make(Kind::kList, start);
      while (AtSimple()) list->operands.push_back(ParseSelect());
      Expect("]");
      return list;
    }
    if (!AtSimple()) Unexpected("an expression");
    const Token token = scanner_.Next();
    const std::string text(token.text);
    switch (token.kind) {
      case Token::Kind::kInt: return MakeLiteral(start, Value::Int(Number<std::int64_t>(token)));
      case Token::Kind::kFloat: return MakeLiteral(start, Value::Float(Number<double>(token)));
      case Token::Kind::kUri: return MakeText(start, text);
      case Token::Kind::kSearchPath: return MakeLiteral(start, Value::PathView({}), "/" + text);
      case Token::Kind::kPath: return ParsePath(token);
      default: return text == "__curPos" ? MakeCurrentPosition(start) : MakeVariable(start, text);
    }
  }

  Expr* MakeCurrentPosition(Position at) {
    Expr* set = Make(Kind::kAttrs, at);
    set->bindings = {{"file", {MakeText(at, at.source->name)}},
                     {"line", {MakeLiteral(at, Value::Int(at.Line()))}},
                     {"column", {MakeLiteral(at, Value::Int(at.Column()))}}};
    return set;
  }

  template <typename T>
  static T Number(const Token& token) {
    T number{};
    if (std::from_chars(token.text.begin(), token.text.end(), number).ec != std::errc()) {
      ThrowSyntaxError(token.position, fmt::format("the number {} is out of range", token.text));
    }
    return number;
  }

  Expr* ParsePath(const Token& token) {
    const Position start = token.position;
    if (token.text[0] == '~') {
      ThrowSyntaxError(start, "a path in the home folder is outside the recipe's tree",
                       "use a path relative to the recipe");
    }
    const std::string head = Absolute(token.text, folder_).string();
    Expr* node =
        Make(Kind::kPath, start, {MakeText(start, token.text.ends_with('/') ? head + "/" : head)});
    std::string_view tail = token.text;
    while (scanner_.TakeRaw("${")) {
      node->operands.push_back(ParseUntil("}"));
      tail = scanner_.TakePathText();
      node->operands.push_back(MakeText(start, std::string(tail)));
    }
    if (tail.ends_with('/')) ThrowSyntaxError(start, "a path cannot end in a slash");
    return node->operands.size() > 1 ? node : MakeLiteral(start, Value::PathView({}), head);
  }

  Expr* ParseString(Position start, bool indented) {
    if (indented) scanner_.SkipBlankFirstLine();
    std::vector<StringPart> parts;
    while (true) {
      if (auto text =
              indented ? scanner_.TakeIndentedText(start) : scanner_.TakeQuotedText(start)) {
        parts.push_back({std::move(*text)});
      } else if (scanner_.TakeRaw("${")) {
        parts.push_back({.interpolation = ParseUntil("}")});
      } else {
        break;
      }
    }
    scanner_.TakeRaw(indented ? "''" : "\"");
    if (indented) StripIndentation(parts);

    Expr* node = Make(Kind::kString, start);
    std::string text;
    for (const StringPart& part : parts) {
      text += part.text.text;
      if (part.interpolation == nullptr) continue;
      node->operands.push_back(MakeText(start, std::exchange(text, "")));
      node->operands.push_back(part.interpolation);
    }
    node->operands.push_back(MakeText(start, text));
    return node->operands.size() > 1 ? node : node->operands[0];
  }

  AttrName ParseAttrName() {
    const Position start = scanner_.Peek().position;
    Expr* name = nullptr;
    if (Take("\"")) {
      name = ParseString(start, false);
    } else if (Take("${")) {
      name = ParseUntil("}");
    } else {
      return {ExpectName()};
    }
    if (name->kind == Kind::kLiteral && name->literal.type == Type::kString) return {name->text};
    return {.dynamic = name};
  }

  std::vector<AttrName> ParseAttrPath() {
    std::vector<AttrName> path = {ParseAttrName()};
    while (Take(".")) path.push_back(ParseAttrName());
    return path;
  }

  Expr* ParseBindings(Expr* set, bool recursive, std::string_view end) {
    set->recursive = recursive;
    while (!Take(end)) {
      const Position start = scanner_.Peek().position;
      if (scanner_.Peek().kind == Token::Kind::kEnd) Unexpected(fmt::format("'{}'", end));
      if (Take("inherit")) {
        ParseInherit(*set);
        continue;
      }
      const std::vector<AttrName> path = ParseAttrPath();
      Expect("=");
      // `a.b.c = x` is `a = { b = { c = x; }; }`, merged with other definitions of `a`.
      Expr* value = ParseUntil(";");
      for (size_t i = path.size() - 1; i > 0; --i) {
        Expr* inner = Make(Kind::kAttrs, start);
        Define(*inner, path[i], {value, start});
        value = inner;
      }
      Define(*set, path[0], {value, start});
    }
    return set;
  }

  void ParseInherit(Expr& set) {
    Expr* from = Take("(") ? ParseUntil(")") : nullptr;
    while (!Take(";")) {
      const Position start = scanner_.Peek().position;
      const AttrName name = ParseAttrName();
      if (name.dynamic != nullptr) ThrowSyntaxError(start, "an inherited name cannot be computed");
      if (from == nullptr) {
        Define(set, name, {MakeVariable(start, name.name), start, true});
      } else {
        Define(set, name, {MakeSelect(start, from, {name}), start});
      }
    }
  }

  void Define(Expr& set, const AttrName& name, const Binding& binding) {
    CheckDepth();
    if (name.dynamic != nullptr) {
      set.dynamic_bindings.push_back({name.dynamic, binding.value});
      return;
    }
    const auto [existing, added] = set.bindings.emplace(name.name, binding);
    if (added) return;
    Expr& target = *existing->second.value;
    if (target.kind != Kind::kAttrs || binding.value->kind != Kind::kAttrs) {
      ThrowDuplicate(name.name, binding.position);
    }
    for (const auto& [inner, value] : binding.value->bindings) Define(target, {inner}, value);
    std::ranges::copy(binding.value->dynamic_bindings, std::back_inserter(target.dynamic_bindings));
  }

  [[noreturn]] static void ThrowDuplicate(const std::string& name, Position position) {
    ThrowSyntaxError(position, fmt::format("'{}' is already defined", name));
  }

  SyntaxTree& tree_;
  fs::path folder_;
  Scanner scanner_;
};

}  // namespace

void Parse(SyntaxTree& tree, const fs::path& folder) {
  tree.root = Parser(tree, folder).ParseAll();
}

void ThrowSyntaxError(Position position, const std::string& message, const std::string& hint) {
  constexpr size_t kMostQuoted = 160;
  const size_t column = position.Column() - 1;
  std::string_view line = std::string_view(position.source->text).substr(position.offset - column);
  line = line.substr(0, line.find('\n'));
  std::string text = fmt::format("{}: {}", position.ToString(), message);
  if (!line.empty() && line.size() <= kMostQuoted) {
    text += fmt::format("\n  {}\n  {:>{}}", ReplaceAll(line, "\t", " "), '^', column + 1);
  }
  throw InputError(text, hint);
}

}  // namespace kiln::nix
