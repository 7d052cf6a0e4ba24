#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

using Strings = std::vector<std::string>;

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string_view Trim(std::string_view text);
std::string ToLower(std::string_view text);
std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to);

// Each byte that is not part of a UTF-8 character becomes kNotUtf8, which is U+FFFD.
inline constexpr std::string_view kNotUtf8 = "\xEF\xBF\xBD";
std::string AsUtf8(std::string_view text);

// Keeps empty fields.
Strings Split(std::string_view text, char separator);
// Splits at any of `separators` and leaves out empty fields.
Strings SplitAny(std::string_view text, std::string_view separators = " \t\r\n");
// Accepts LF and CRLF, with or without a final newline.
Strings SplitLines(std::string_view text);
std::string Join(const Strings& parts, std::string_view separator);

// Quoting as a POSIX shell reads it. ShellSplit expands nothing and throws InputError on an
// unclosed quote.
std::string ShellQuote(std::string_view word);
std::string ShellJoin(const Strings& words);
Strings ShellSplit(std::string_view line);

// The candidate that `word` most likely misspells, or "" if none is close.
std::string ClosestMatch(std::string_view word, const Strings& candidates);

// "3500M", "1.5GiB", "4096". Suffixes are powers of 1024. Throws InputError.
std::uint64_t ParseSize(std::string_view text);
std::string FormatSize(std::uint64_t bytes);  // "1.5 GiB"
std::string FormatDuration(double seconds);   // "0.31 s", "42 s", "3 min 05 s"

}  // namespace kiln
