// The one file that knows toml++, which is slow to compile.
#include "base/toml.h"

#include <fmt/core.h>
#define TOML_ENABLE_FORMATTERS 0
// toml++ 3.3 asserts, or under NDEBUG assumes, things that a damaged table header breaks. Left to
// go on, it reports the error.
#define TOML_ASSERT(expression) static_assert(true)
#pragma push_macro("NDEBUG")
#undef NDEBUG
#include <toml++/toml.h>
#pragma pop_macro("NDEBUG")

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"

namespace kiln {
namespace {

std::size_t EndOfTomlString(std::string_view text, std::size_t at) {
  const char quote = text[at];
  const std::string fence(text.substr(at, 3) == std::string(3, quote) ? 3 : 1, quote);
  for (at += fence.size(); at < text.size() && !text.substr(at).starts_with(fence); ++at) {
    if (quote == '"' && text[at] == '\\') ++at;
  }
  // A long string may end in quotes of its own.
  return fence.size() == 3 ? std::min(text.find_first_not_of(quote, at), text.size()) - 1 : at;
}

// toml++ recurses for each bracket and for each part of a dotted key, but counts only brackets.
void CheckTomlDepth(std::string_view text, const std::string& file_name) {
  constexpr int kMaxDepth = 256;
  std::vector<int> starts = {0};  // The depth at which the keys of each open bracket begin.
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"':
      case '\'': at = EndOfTomlString(text, at); break;
      case '#': at = std::min(text.find('\n', at), text.size()) - 1; break;
      case '.': ++depth; break;
      case '[':
      case '{': starts.push_back(++depth); break;
      case ']':
      case '}': starts.resize(std::max<std::size_t>(starts.size() - 1, 1)); [[fallthrough]];
      case ',':
      case '\n': depth = starts.back(); break;
      default: break;
    }
    if (depth <= kMaxDepth) continue;
    throw InputError(fmt::format("{}:{}: values are nested more than {} deep", file_name,
                                 std::ranges::count(text.substr(0, at), '\n') + 1, kMaxDepth),
                     "use fewer brackets, or fewer dots in a key");
  }
}

}  // namespace

struct TomlConverter {
  const std::string& file_name;

  TomlValue Convert(const toml::node& node, const std::string& key, const std::string& name,
                    const toml::source_position& at) const {
    TomlValue value;
    value.key_ = key;
    value.name_ = name;
    value.place_ = fmt::format("{}:{}", file_name, std::max(at.line, 1U));
    value.position_ = (std::int64_t{at.line} << 32) + at.column;
    if (const auto* text = node.as_string()) {
      value.kind_ = TomlValue::Kind::kString;
      value.text_ = text->get();
    } else if (const auto* number = node.as_integer()) {
      value.kind_ = TomlValue::Kind::kInteger;
      value.number_ = number->get();
    } else if (const auto* flag = node.as_boolean()) {
      value.kind_ = TomlValue::Kind::kBoolean;
      value.number_ = flag->get() ? 1 : 0;
    } else if (const auto* decimal = node.as_floating_point()) {
      value.decimal_ = decimal->get();
    } else if (const auto* array = node.as_array()) {
      value.kind_ = TomlValue::Kind::kArray;
      for (const toml::node& item : *array) {
        value.children_.push_back(Convert(item, key, "an entry of " + name, item.source().begin));
      }
    } else if (const auto* table = node.as_table()) {
      value.kind_ = TomlValue::Kind::kTable;
      for (const auto& [child_key, child] : *table) {
        const std::string child_name(child_key.str());
        value.children_.push_back(Convert(child, child_name,
                                          name.empty() ? child_name : name + "." + child_name,
                                          child_key.source().begin));
      }
      std::ranges::sort(value.children_, {}, &TomlValue::position_);
    }
    return value;
  }
};

TomlValue TomlValue::Read(const fs::path& path, std::string shown) {
  if (shown.empty()) shown = path;
  std::error_code error;
  if (!fs::is_regular_file(path, error)) {
    throw InputError(
        fmt::format("cannot read {}: {}", shown, error ? error.message() : "it is not a file"));
  }
  return Parse(ReadTextFile(path, kMaxTomlBytes, shown), shown);
}

TomlValue TomlValue::Parse(std::string_view text, const std::string& file_name) {
  CheckTomlDepth(text, file_name);
  try {
    // A comment may be in any encoding. String() refuses a value that is.
    return TomlConverter{file_name}.Convert(toml::parse(AsUtf8(text)), "", "", {});
  } catch (const toml::parse_error& error) {
    const toml::source_position at = error.source().begin;
    const Strings lines = SplitLines(text);
    const bool quotable = at.line >= 1 && at.line <= lines.size();
    throw InputError(
        fmt::format("{}:{}:{}: {}\n  {}", file_name, at.line, at.column, error.description(),
                    quotable ? lines[at.line - 1].substr(0, 200) : ""),
        "this is not valid TOML; look for a missing quote, comma or bracket");
  }
}

void TomlValue::Expect(Kind kind) const {
  constexpr std::array kNames = {"a string", "an integer", "true or false",
                                 "a list",   "a table",    "a decimal number or a date"};
  if (kind_ == kind) return;
  std::string hint;
  if (kind == Kind::kString && kind_ != Kind::kArray) hint = "put it in double quotes";
  if (kind == Kind::kArray) hint = fmt::format("write {} = [...]", key_);
  if (kind_ == Kind::kString && hint.empty()) hint = "leave out the quotes";
  Refuse(fmt::format("must be {}, not {}", kNames.at(static_cast<int>(kind)),
                     kNames.at(static_cast<int>(kind_))),
         hint);
}

const std::string& TomlValue::String() const {
  Expect(Kind::kString);
  if (text_.find('\0') != std::string::npos) Refuse("holds a NUL character");
  if (Contains(text_, kNotUtf8)) Refuse("is not UTF-8", "save the file as UTF-8");
  return text_;
}

std::int64_t TomlValue::Integer() const {
  Expect(Kind::kInteger);
  return number_;
}

bool TomlValue::Boolean() const {
  Expect(Kind::kBoolean);
  return number_ != 0;
}

const std::vector<TomlValue>& TomlValue::Array() const {
  Expect(Kind::kArray);
  return children_;
}

const std::vector<TomlValue>& TomlValue::Table() const {
  Expect(Kind::kTable);
  return children_;
}

Strings TomlValue::StringList() const {
  Strings texts;
  for (const TomlValue& item : Array()) texts.push_back(item.String());
  return texts;
}

const TomlValue* TomlValue::Find(std::string_view key) const {
  const auto found = std::ranges::find(Table(), key, &TomlValue::key_);
  return found == children_.end() ? nullptr : &*found;
}

const TomlValue& TomlValue::Require(std::string_view key) const {
  if (const TomlValue* value = Find(key)) return *value;
  if (name_.empty()) Refuse(fmt::format("has no [{}] table", key), "add one");
  Refuse(fmt::format("has no '{}'", key), fmt::format("add {} = ... to it", key));
}

std::string TomlValue::StringOr(std::string_view key, const std::string& fallback) const {
  const TomlValue* value = Find(key);
  return value != nullptr ? value->String() : fallback;
}

Strings TomlValue::StringListOr(std::string_view key, const Strings& fallback) const {
  const TomlValue* value = Find(key);
  return value != nullptr ? value->StringList() : fallback;
}

void TomlValue::AllowOnly(const Strings& keys) const {
  for (const TomlValue& child : Table()) {
    if (std::ranges::count(keys, child.key_) > 0) continue;
    const std::string guess = ClosestMatch(child.key_, keys);
    child.Refuse("is an unknown key", guess.empty() ? "the keys here are " + Join(keys, ", ")
                                                    : fmt::format("did you mean '{}'?", guess));
  }
}

void TomlValue::Refuse(std::string_view problem, const std::string& hint) const {
  throw InputError(fmt::format("{}: {} {}", place_, name_.empty() ? "the file" : name_, problem),
                   hint);
}

std::string TomlQuote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    const bool control = static_cast<unsigned char>(c) < 0x20 || c == 0x7f;
    quoted += control ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
  }
  return quoted + '"';
}

}  // namespace kiln
