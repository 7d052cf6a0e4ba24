#include "compile/safety/own_error.h"

#include <algorithm>
#include <cctype>
#include <string_view>

#include "base/text.h"

namespace kiln::compile {
namespace {

bool IsPartOfName(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

// Going by the quotes before it on its line. One that is not surely in a string counts as code.
bool IsSurelyInString(std::string_view text, std::size_t at) {
  const std::size_t start = text.rfind('\n', at) + 1;
  const std::string_view before = text.substr(start, at - start);
  return std::ranges::count(before, '"') % 2 == 1 && !Contains(before, "\\\"") &&
         !Contains(before, "'\"") && !Contains(before, "R\"");
}

int CountUsesOfName(std::string_view text, std::string_view name) {
  int uses = 0;
  for (std::size_t at = 0; (at = text.find(name, at)) != std::string::npos; at += name.size()) {
    const std::size_t end = at + name.size();
    const bool whole = (at == 0 || !IsPartOfName(text[at - 1])) &&
                       (end == text.size() || !IsPartOfName(text[end]));
    if (whole && !IsSurelyInString(text, at)) ++uses;
  }
  return uses;
}

}  // namespace

bool IsErrorOfTheSource(const std::string& diagnostics, const fs::path& source,
                        const fs::path& folder) {
  constexpr std::string_view kError = "): error: ";
  Strings errors = SplitLines(diagnostics);
  std::erase_if(errors, [&](const std::string& line) { return !Contains(line, kError); });
  if (errors.empty()) return false;
  const std::size_t place_end = errors[0].find(kError);
  const std::string message = errors[0].substr(place_end + kError.size());
  const fs::path file = errors[0].substr(0, errors[0].rfind('(', place_end));
  if (file.filename() != source.filename()) return false;
  if (message == "expected a \";\"") return true;
  if (!message.starts_with("identifier \"") || !message.ends_with("\" is undefined")) return false;

  const std::string name = Split(message, '"').at(1);
  // Each instance of a template repeats its errors.
  std::erase_if(errors, [&](const std::string& line) { return !line.ends_with(message); });
  std::ranges::sort(errors);
  const auto reported = std::unique(errors.begin(), errors.end()) - errors.begin();
  int most_uses = 0;
  for (const fs::path& text : ListFiles(folder)) {
    if (text.extension() != ".ii" || name.empty()) continue;
    most_uses = std::max(most_uses, CountUsesOfName(ReadFile(folder / text), name));
  }
  return most_uses > 0 && most_uses <= reported;
}

}  // namespace kiln::compile
