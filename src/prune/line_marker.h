#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kiln::prune {

// A line of the preprocessor's output such as `# 12 "a.h" 1 3`.
struct LineMarker {
  int line = 0;
  std::string_view file;   // Still escaped, without the quotes.
  bool enters = false;     // Flag 1.
  bool returns = false;    // Flag 2.
  std::string_view flags;  // The others, with their leading space: " 3 4".

  static std::optional<LineMarker> Parse(std::string_view line);
  void AppendTo(std::string& text) const;  // With a newline.
};

std::string EscapeFileName(std::string_view name);
std::string UnescapeFileName(std::string_view escaped);

// Where the string or character literal ends whose opening quote is at `quote`. A raw string may
// span lines; any other that is not closed ends with its line.
std::size_t EndOfLiteral(std::string_view text, std::size_t quote);

}  // namespace kiln::prune
