#include "nix/indentation.h"

#include <algorithm>
#include <limits>

namespace kiln::nix {
namespace {

size_t CommonIndentation(const std::vector<StringPart>& parts) {
  size_t common = std::numeric_limits<size_t>::max();
  size_t spaces = 0;
  bool at_line_start = true;
  const auto see = [&](char c) {
    if (c == '\n') {
      at_line_start = true;
      spaces = 0;
    } else if (at_line_start && c == ' ') {
      ++spaces;
    } else if (at_line_start) {
      at_line_start = false;
      common = std::min(common, spaces);
    }
  };
  for (const StringPart& part : parts) {
    if (part.interpolation != nullptr || part.text.escaped) {
      see('$');
    } else {
      std::ranges::for_each(part.text.text, see);
    }
  }
  return common;
}

}  // namespace

void StripIndentation(std::vector<StringPart>& parts) {
  if (parts.empty()) return;
  const size_t common = CommonIndentation(parts);
  size_t to_drop = common;
  for (StringPart& part : parts) {
    if (part.interpolation != nullptr) to_drop = 0;
    std::string kept;
    for (const char c : part.text.text) {
      if (c == ' ' && to_drop > 0) {
        --to_drop;
      } else {
        to_drop = c == '\n' ? common : 0;
        kept += c;
      }
    }
    part.text.text = std::move(kept);
  }
  std::string& last = parts.back().text.text;
  const size_t end = last.find_last_not_of(' ');
  if (end != std::string::npos && last[end] == '\n') last.resize(end + 1);
}

}  // namespace kiln::nix
