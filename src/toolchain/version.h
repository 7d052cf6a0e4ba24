#pragma once

#include <compare>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::toolchain {

// Integers joined by dots. Missing parts compare as zero, so 2.11 equals 2.11.0.
struct Version {
  std::vector<int> parts;

  static std::optional<Version> Parse(std::string_view text);  // All of it must be a version.
  static Version Leading(std::string_view text);  // "2.11.0+cu130" gives 2.11.0; may be empty.

  int operator[](std::size_t index) const { return index < parts.size() ? parts[index] : 0; }
  bool empty() const { return parts.empty(); }
  Version MajorMinor() const { return {{(*this)[0], (*this)[1]}}; }
  std::string Text() const;
  std::string Compact() const;  // Major and minor without a dot: "130".

  std::strong_ordering operator<=>(const Version& other) const;
  bool operator==(const Version& other) const { return std::is_eq(*this <=> other); }
};

}  // namespace kiln::toolchain
