#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"

namespace kiln {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

// Insertions, deletions and substitutions.
std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t substituted = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({substituted, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view Trim(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::string ToLower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  if (from.empty()) return std::string(text);
  std::string result;
  for (std::size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string AsUtf8(std::string_view text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

Strings Split(std::string_view text, char separator) {
  Strings fields;
  for (std::size_t at = 0; (at = text.find(separator)) != std::string_view::npos;) {
    fields.emplace_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  fields.emplace_back(text);
  return fields;
}

Strings SplitAny(std::string_view text, std::string_view separators) {
  Strings fields;
  for (std::size_t at = 0; (at = text.find_first_not_of(separators)) != std::string_view::npos;) {
    text.remove_prefix(at);
    text.remove_prefix(fields.emplace_back(text.substr(0, text.find_first_of(separators))).size());
  }
  return fields;
}

Strings SplitLines(std::string_view text) {
  Strings lines = Split(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  for (std::string& line : lines) {
    if (line.ends_with('\r')) line.pop_back();
  }
  return lines;
}

std::string Join(const Strings& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string ShellQuote(std::string_view word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=/.,:@%").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  return "'" + ReplaceAll(word, "'", R"('\'')") + "'";
}

std::string ShellJoin(const Strings& words) {
  Strings quoted;
  for (const std::string& word : words) quoted.push_back(ShellQuote(word));
  return Join(quoted, " ");
}

Strings ShellSplit(std::string_view line) {
  Strings words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (quote == 0 && kBlanks.find(c) != std::string_view::npos) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    const bool escapes = c == '\\' && quote != '\'' && i + 1 < line.size() &&
                         (quote == 0 || Contains("\"\\$`", line.substr(i + 1, 1)));
    if (escapes) {
      words.back() += line[++i];
    } else if (quote != 0 && c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) {
    throw InputError(fmt::format("a {} is never closed in: {}", quote, line), "close the quote");
  }
  return words;
}

std::string ClosestMatch(std::string_view word, const Strings& candidates) {
  std::string best;
  std::size_t limit = std::max<std::size_t>(2, word.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = EditDistance(ToLower(word), ToLower(candidate));
    if (distance < limit) {
      limit = distance;
      best = candidate;
    }
  }
  return best;
}

std::uint64_t ParseSize(std::string_view text) {
  const std::string lower = ToLower(Trim(text));
  double value = 0;
  const char* end = lower.data() + lower.size();
  const auto [rest, error] = std::from_chars(lower.data(), end, value, std::chars_format::fixed);
  std::string_view unit = Trim({rest, end});
  const std::size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  if (power != 0) unit.remove_prefix(unit.substr(1) == "i" || unit.substr(1) == "ib" ? 2 : 1);
  value *= static_cast<double>(std::uint64_t{1} << (10 * power));
  if (error != std::errc() || !(unit.empty() || unit == "b") || !(value >= 0 && value < 1e18)) {
    throw InputError(fmt::format("'{}' is not a size", text),
                     "write a number with K, M, G or T, such as 3500M or 8G");
  }
  return static_cast<std::uint64_t>(value);
}

std::string FormatSize(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  std::string_view units = "KMGTPE";
  for (; value >= 1024; value /= 1024) units.remove_prefix(1);
  return fmt::format("{:.{}f} {}iB", value, value < 10 ? 1 : 0, units[0]);
}

std::string FormatDuration(double seconds) {
  if (seconds < 59.5) return fmt::format("{:.{}f} s", seconds, seconds < 1 ? 2 : seconds < 10);
  const auto whole = static_cast<long>(seconds + 0.5);  // NOLINT(bugprone-incorrect-roundings)
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

}  // namespace kiln
