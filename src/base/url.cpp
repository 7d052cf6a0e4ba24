#include "base/url.h"

#include <fmt/core.h>

#include <cctype>
#include <charconv>

namespace kiln {

std::string EscapePath(std::string_view path) {
  std::string escaped;
  for (const unsigned char c : path) {
    const bool plain =
        std::isalnum(c) != 0 || std::string_view("/-._~").find(c) != std::string::npos;
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return escaped;
}

std::string UnescapePath(std::string_view path) {
  std::string plain;
  for (std::size_t i = 0; i < path.size(); ++i) {
    unsigned char code = 0;
    const char* digits = path.data() + i + 1;
    const bool escape = path[i] == '%' && i + 2 < path.size() &&
                        std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2;
    plain += escape ? static_cast<char>(code) : path[i];
    if (escape) i += 2;
  }
  return plain;
}

}  // namespace kiln
