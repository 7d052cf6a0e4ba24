#include "toolchain/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/embedded.h"
#include "base/text.h"
#include "base/toml.h"

namespace kiln::toolchain {
namespace {

constexpr std::size_t kMostCures = 3;

struct AdviceEntry {
  Strings says;
  std::map<std::string, std::string> names;  // With the replacement, or "".
  std::string needs;
  bool otherwise = false;
  std::string hint;
};

std::vector<AdviceEntry> ReadAdviceTable() {
  const TomlValue file = TomlValue::Parse(Embedded("toolchain/data/advice.toml"), "advice.toml");
  std::vector<AdviceEntry> entries;
  for (const TomlValue& table : file.Require("advice").Array()) {
    table.AllowOnly({"says", "names", "needs", "otherwise", "hint"});
    AdviceEntry entry{.says = table.StringListOr("says", file.StringListOr("unknown")),
                      .needs = table.StringOr("needs"),
                      .otherwise = table.Find("otherwise") != nullptr,
                      .hint = table.Require("hint").String()};
    const TomlValue* names = table.Find("names");
    if (names != nullptr && names->kind() == TomlValue::Kind::kTable) {
      for (const TomlValue& name : names->Table()) entry.names[name.key()] = name.String();
    } else {
      for (const std::string& name : table.StringListOr("names")) entry.names[name] = "";
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

// In the line
//   /home/assert/a.cc:3:9: error: 'uint32_t' was not declared; did you mean 'int32_t'?
// only uint32_t is what the error is about.
Strings WordsOfComplaint(std::string_view line) {
  for (const std::string_view marker : {"error: ", "error   : "}) {
    if (const std::size_t at = line.find(marker); at != line.npos) line.remove_prefix(at);
  }
  return SplitAny(line.substr(0, line.find("did you mean")), " \t\"'`:;,()<>{}&*");
}

// The names in `line` that the entry knows, each with its replacement.
void CollectNames(const AdviceEntry& entry, std::string_view line, Strings& found) {
  for (const std::string& word : WordsOfComplaint(line)) {
    for (const auto& [name, instead] : entry.names) {
      const bool prefix = name.ends_with('*') && word.starts_with(name.substr(0, name.size() - 1));
      if (word != name && !prefix) continue;
      const std::string text = instead.empty() ? word : fmt::format("{} (use {})", word, instead);
      if (std::ranges::count(found, text) == 0) found.push_back(text);
    }
  }
}

std::string HintOf(const AdviceEntry& entry, const Strings& lines, const AdviceFacts& facts) {
  const auto fact = facts.find(entry.needs);
  if (!entry.needs.empty() && fact == facts.end()) return "";
  bool said = false;
  std::string quoted;
  Strings names;
  for (const std::string& line : lines) {
    const auto holds = [&](const std::string& text) { return Contains(line, text); };
    if (std::ranges::none_of(entry.says, holds)) continue;
    said = true;
    if (const Strings parts = Split(line, '\''); quoted.empty() && parts.size() > 2)
      quoted = parts[1];
    CollectNames(entry, line, names);
  }
  if (entry.names.empty() ? !said : names.empty()) return "";
  const std::string hint =
      ReplaceAll(ReplaceAll(entry.hint, "{names}", Join(names, ", ")), "{quoted}", quoted);
  return fact == facts.end() ? hint : ReplaceAll(hint, "{" + entry.needs + "}", fact->second);
}

}  // namespace

std::string AdviceFor(std::string_view output, const AdviceFacts& facts) {
  static const std::vector<AdviceEntry> entries = ReadAdviceTable();
  // GCC's quotes in a UTF-8 locale.
  const Strings lines = SplitLines(ReplaceAll(ReplaceAll(output, "‘", "'"), "’", "'"));
  Strings hints;
  for (const AdviceEntry& entry : entries) {
    if (hints.size() == kMostCures || (entry.otherwise && !hints.empty())) continue;
    if (std::string hint = HintOf(entry, lines, facts); !hint.empty()) hints.push_back(hint);
  }
  return Join(hints, "\n      ");  // Under the first, after "hint: ".
}

}  // namespace kiln::toolchain
