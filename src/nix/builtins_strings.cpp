#include <fmt/format.h>
#include <regex.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/toml.h"
#include "nix/builtins.h"
#include "nix/hashes.h"
#include "nix/json.h"

namespace kiln::nix {
namespace {

std::string_view TextOf(Evaluator& e, Value* value) {
  if (e.Force(value).type == Type::kString) return value->text;
  return e.MakeString(e.Coerce(*value, Coercion::kInterpolation)).text;
}

Value Substring(Evaluator& e, List args) {
  const std::int64_t start = e.AsInt(args[0]);
  if (start < 0) e.Fail("a substring cannot start at a negative index");
  const std::string_view text = TextOf(e, args[2]);
  // A negative length wraps round to "all the rest".
  return Value::StringView(text.substr(std::min<size_t>(start, text.size()), e.AsInt(args[1])));
}

Value ConcatStringsSep(Evaluator& e, List args) {
  const std::string_view separator = e.AsString(args[0]);
  std::string text;
  bool first = true;
  for (Value* element : e.AsList(args[1])) {
    if (!std::exchange(first, false)) text += separator;
    text += TextOf(e, element);
    e.CheckRoomFor(text.size());
  }
  return e.MakeString(text);
}

Value ReplaceStrings(Evaluator& e, List args) {
  const List from = e.AsList(args[0]);
  const List to = e.AsList(args[1]);
  if (from.size() != to.size()) e.Fail("the two lists of replaceStrings differ in length");
  const std::string_view text = e.AsString(args[2]);
  e.CountSteps(text.size() * from.size() / 16);
  std::string result;
  for (size_t at = 0; at <= text.size();) {
    const auto match = std::ranges::find_if(
        from, [&](Value* pattern) { return text.substr(at).starts_with(e.AsString(pattern)); });
    const size_t length = match == from.end() ? 0 : (*match)->text.size();
    if (match != from.end()) result += e.AsString(to[match - from.begin()]);
    if (length == 0) result += text.substr(at, 1);
    at += std::max<size_t>(length, 1);
    e.CheckRoomFor(result.size());
  }
  return e.MakeString(result);
}

// A POSIX extended regular expression.
class Pattern {
 public:
  Pattern(Evaluator& e, Value* source) : e_(e) {
    const std::string text(e.AsString(source));
    e.CountSteps(64);
    if (regcomp(&compiled_, text.c_str(), REG_EXTENDED) != 0) {
      e.Fail(fmt::format("'{}' is not a valid regular expression", text));
    }
    spans_.resize(compiled_.re_nsub + 1);
  }
  ~Pattern() { regfree(&compiled_); }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;

  // Finds the leftmost longest match at or after `from`.
  bool Search(std::string_view text, size_t from) {
    e_.CountSteps();
    text_ = text;
    spans_[0] = {static_cast<regoff_t>(from), static_cast<regoff_t>(text.size())};
    return regexec(&compiled_, text.empty() ? "" : text.data(), spans_.size(), spans_.data(),
                   REG_STARTEND) == 0;
  }
  size_t begin() const { return spans_[0].rm_so; }
  size_t end() const { return spans_[0].rm_eo; }

  Value Groups() const {
    std::vector<Value*> groups;
    for (const regmatch_t& span : std::span(spans_).subspan(1)) {
      groups.push_back(e_.New(
          span.rm_so < 0 ? Value{}
                         : Value::StringView(text_.substr(span.rm_so, span.rm_eo - span.rm_so))));
    }
    return e_.MakeList(groups);
  }

 private:
  Evaluator& e_;
  regex_t compiled_{};
  std::vector<regmatch_t> spans_;
  std::string_view text_;
};

Value MatchWhole(Evaluator& e, List args) {
  Pattern pattern(e, args[0]);
  const std::string_view text = e.AsString(args[1]);
  const bool whole =
      pattern.Search(text, 0) && pattern.begin() == 0 && pattern.end() == text.size();
  return whole ? pattern.Groups() : Value{};
}

Value SplitAtMatches(Evaluator& e, List args) {
  Pattern pattern(e, args[0]);
  const std::string_view text = e.AsString(args[1]);
  std::vector<Value*> parts;
  size_t done = 0;
  for (size_t from = 0; from <= text.size() && pattern.Search(text, from);) {
    parts.push_back(e.New(Value::StringView(text.substr(done, pattern.begin() - done))));
    parts.push_back(e.New(pattern.Groups()));
    done = pattern.end();
    from = std::max(done, pattern.begin() + 1);
  }
  parts.push_back(e.New(Value::StringView(text.substr(done))));
  return e.MakeList(parts);
}

bool StartsWithDigit(std::string_view text) {
  return !text.empty() && text[0] >= '0' && text[0] <= '9';
}

// Takes the next run of digits, or of other characters, off a version. Dots and dashes separate.
std::string_view TakeComponent(std::string_view& version) {
  version.remove_prefix(std::min(version.find_first_not_of(".-"), version.size()));
  const size_t end = StartsWithDigit(version) ? version.find_first_not_of("0123456789")
                                              : version.find_first_of("0123456789.-");
  const std::string_view component = version.substr(0, end);
  version.remove_prefix(component.size());
  return component;
}

// "pre", then nothing, then words, then numbers.
std::tuple<int, size_t, std::string_view> ComponentRank(std::string_view component) {
  if (!StartsWithDigit(component)) return {component == "pre" ? 0 : 1, 0, component};
  component.remove_prefix(std::min(component.find_first_not_of('0'), component.size()));
  return {2, component.size(), component};
}

Value CompareVersions(Evaluator& e, List args) {
  std::string_view left = e.AsString(args[0]);
  std::string_view right = e.AsString(args[1]);
  while (!left.empty() || !right.empty()) {
    const auto a = ComponentRank(TakeComponent(left));
    const auto b = ComponentRank(TakeComponent(right));
    if (a != b) return Value::Int(a < b ? -1 : 1);
  }
  return Value::Int(0);
}

Value SplitVersion(Evaluator& e, List args) {
  std::string_view version = e.AsString(args[0]);
  std::vector<Value*> components;
  for (auto part = TakeComponent(version); !part.empty(); part = TakeComponent(version)) {
    components.push_back(e.New(Value::StringView(part)));
  }
  return e.MakeList(components);
}

// The version starts at the first dash that no letter follows.
Value ParseDrvName(Evaluator& e, List args) {
  const std::string_view text = e.AsString(args[0]);
  size_t dash = 0;
  for (; dash < text.size(); ++dash) {
    if (text[dash] != '-' || dash + 1 == text.size()) continue;
    if (std::isalpha(static_cast<unsigned char>(text[dash + 1])) == 0) break;
  }
  return e.MakeAttrs(
      {{"name", e.New(Value::StringView(text.substr(0, dash)))},
       {"version", e.New(Value::StringView(text.substr(std::min(dash + 1, text.size()))))}});
}

Value ParseJson(Evaluator& e, List args) {
  try {
    return FromJson(e, nlohmann::json::parse(e.AsString(args[0])));
  } catch (const nlohmann::json::exception& error) {
    e.Fail(fmt::format("builtins.fromJSON: {}", error.what()));
  }
}

Value FromToml(Evaluator& e, const TomlValue& toml) {
  e.CountSteps();
  switch (toml.kind()) {
    case TomlValue::Kind::kString: return e.MakeString(toml.String());
    case TomlValue::Kind::kInteger: return Value::Int(toml.Integer());
    case TomlValue::Kind::kBoolean: return Value::Bool(toml.Boolean());
    case TomlValue::Kind::kArray: {
      std::vector<Value*> elements;
      for (const TomlValue& item : toml.Array()) elements.push_back(e.New(FromToml(e, item)));
      return e.MakeList(elements);
    }
    case TomlValue::Kind::kTable: {
      std::vector<Attr> attrs;
      for (const TomlValue& item : toml.Table()) {
        attrs.push_back({e.MakeString(item.key()).text, e.New(FromToml(e, item))});
      }
      return e.MakeAttrs(std::move(attrs));
    }
    default:
      if (const std::optional<double> decimal = toml.Decimal()) return Value::Float(*decimal);
      e.Fail("builtins.fromTOML: Nix has no dates or times");
  }
}

}  // namespace

std::vector<Builtin> StringBuiltins() {
  return {
      {"substring", 3, Substring},
      {"concatStringsSep", 2, ConcatStringsSep},
      {"replaceStrings", 3, ReplaceStrings},
      {"match", 2, MatchWhole},
      {"split", 2, SplitAtMatches},
      {"compareVersions", 2, CompareVersions},
      {"splitVersion", 1, SplitVersion},
      {"parseDrvName", 1, ParseDrvName},
      {"fromJSON", 1, ParseJson},
      {"fromTOML", 1,
       [](Evaluator& e, List args) {
         return FromToml(e, TomlValue::Parse(e.AsString(args[0]), "builtins.fromTOML"));
       }},
      {"toJSON", 1, [](Evaluator& e, List args) { return e.MakeString(ToJsonText(e, args[0])); }},
      {"toString", 1,
       [](Evaluator& e, List args) {
         return e.MakeString(e.Coerce(e.Force(args[0]), Coercion::kToString));
       }},
      {"stringLength", 1,
       [](Evaluator& e, List args) { return Value::Int(TextOf(e, args[0]).size()); }},
      {"unsafeDiscardStringContext", 1,
       [](Evaluator& e, List args) { return Value::StringView(TextOf(e, args[0])); }},
      {"hashString", 2,
       [](Evaluator& e, List args) {
         const std::string_view text = e.AsString(args[1]);
         e.CountSteps(text.size() / 16);
         return e.MakeString(HashOf(e.AsString(args[0]), text).Hex());
       }},
      {"placeholder", 1,
       [](Evaluator& e, List args) {
         return e.MakeString(OutputPlaceholder(e.AsString(args[0])));
       }},
  };
}

}  // namespace kiln::nix
