#include "toolchain/version.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace kiln::toolchain {

std::optional<Version> Version::Parse(std::string_view text) {
  Version version;
  for (const std::string& part : Split(text, '.')) {
    int number = 0;
    const char* end = part.data() + part.size();
    const auto [stop, error] = std::from_chars(part.data(), end, number);
    if (error != std::errc() || stop != end || part[0] == '-') return std::nullopt;
    version.parts.push_back(number);
  }
  return version;
}

Version Version::Leading(std::string_view text) {
  text = text.substr(0, text.find_first_not_of("0123456789."));
  if (text.ends_with('.')) text.remove_suffix(1);
  return Parse(text).value_or(Version{});
}

std::string Version::Text() const {
  Strings texts;
  for (const int part : parts) texts.push_back(std::to_string(part));
  return Join(texts, ".");
}

std::string Version::Compact() const { return fmt::format("{}{}", (*this)[0], (*this)[1]); }

std::strong_ordering Version::operator<=>(const Version& other) const {
  for (std::size_t i = 0; i < std::max(parts.size(), other.parts.size()); ++i) {
    if ((*this)[i] != other[i]) return (*this)[i] <=> other[i];
  }
  return std::strong_ordering::equal;
}

}  // namespace kiln::toolchain
