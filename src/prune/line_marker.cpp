#include "prune/line_marker.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace kiln::prune {
namespace {

bool OpensRawString(std::string_view text, std::size_t quote) {
  if (text[quote] != '"' || quote == 0 || text[quote - 1] != 'R') return false;
  std::size_t start = quote;
  while (start > 0 && (std::isalnum(static_cast<unsigned char>(text[start - 1])) != 0 ||
                       text[start - 1] == '_')) {
    --start;
  }
  const std::string_view prefix = text.substr(start, quote - start);
  return prefix == "R" || prefix == "LR" || prefix == "uR" || prefix == "UR" || prefix == "u8R";
}

}  // namespace

std::optional<LineMarker> LineMarker::Parse(std::string_view line) {
  if (!line.starts_with("# ")) return std::nullopt;
  LineMarker marker;
  const auto [after, error] = std::from_chars(line.begin() + 2, line.end(), marker.line);
  const std::string_view rest(after, line.end());
  const std::size_t close = rest.rfind('"');
  if (error != std::errc() || !rest.starts_with(" \"") || close < 2) return std::nullopt;
  marker.file = rest.substr(2, close - 2);
  marker.flags = rest.substr(close + 1);
  marker.enters = marker.flags.starts_with(" 1");
  marker.returns = marker.flags.starts_with(" 2");
  if (marker.enters || marker.returns) marker.flags.remove_prefix(2);
  return marker;
}

void LineMarker::AppendTo(std::string& text) const {
  text.append("# ").append(std::to_string(line)).append(" \"").append(file).append("\"");
  text.append(enters ? " 1" : returns ? " 2" : "").append(flags).append("\n");
}

std::string EscapeFileName(std::string_view name) {
  std::string escaped;
  for (const char c : name) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

std::string UnescapeFileName(std::string_view escaped) {
  std::string name;
  for (std::size_t i = 0; i < escaped.size(); ++i) {
    if (escaped[i] != '\\' || i + 1 == escaped.size()) {
      name += escaped[i];
      continue;
    }
    const std::string_view digits = escaped.substr(++i, 3);
    unsigned byte = 0;
    if (std::from_chars(digits.begin(), digits.end(), byte, 8).ptr == digits.begin() + 3) {
      name += static_cast<char>(byte);
      i += 2;
    } else {
      name += escaped[i] == 'n' ? '\n' : escaped[i] == 't' ? '\t' : escaped[i];
    }
  }
  return name;
}

std::size_t EndOfLiteral(std::string_view text, std::size_t quote) {
  if (OpensRawString(text, quote)) {
    const std::string_view head = text.substr(quote + 1, 17);
    const std::string closer = ")" + std::string(head.substr(0, head.find('('))) + "\"";
    const std::size_t end = text.find(closer, quote);
    return end == std::string_view::npos ? text.size() : end + closer.size();
  }
  std::size_t at = quote + 1;
  while (at < text.size() && text[at] != '\n') {
    if (text[at] == text[quote]) return at + 1;
    at += text[at] == '\\' ? 2 : 1;
  }
  return std::min(at, text.size());
}

}  // namespace kiln::prune
