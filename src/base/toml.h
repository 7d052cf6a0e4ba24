#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace kiln {

inline constexpr std::uint64_t kMaxTomlBytes = 4 << 20;

// A value in a TOML file, which knows where it was written. Asking for the wrong type or for a
// missing key throws an InputError that names the file, the line and the key.
class TomlValue {
 public:
  enum class Kind { kString, kInteger, kBoolean, kArray, kTable, kOther };

  static TomlValue Read(const fs::path& path, std::string shown = "");
  static TomlValue Parse(std::string_view text, const std::string& file_name);

  Kind kind() const { return kind_; }
  const std::string& key() const { return key_; }      // In its table.
  const std::string& place() const { return place_; }  // "build.toml:12"

  const std::string& String() const;
  std::int64_t Integer() const;
  bool Boolean() const;
  std::optional<double> Decimal() const { return decimal_; }  // One of the kinds of kOther.
  const std::vector<TomlValue>& Array() const;
  Strings StringList() const;
  const std::vector<TomlValue>& Table() const;  // In the order of the file.

  // Of a table.
  const TomlValue* Find(std::string_view key) const;
  const TomlValue& Require(std::string_view key) const;
  std::string StringOr(std::string_view key, const std::string& fallback = "") const;
  Strings StringListOr(std::string_view key, const Strings& fallback = {}) const;
  void AllowOnly(const Strings& keys) const;  // Suggests the nearest for any other.

  // Throws "build.toml:12: general.name <problem>".
  [[noreturn]] void Refuse(std::string_view problem, const std::string& hint = "") const;

 private:
  friend struct TomlConverter;
  void Expect(Kind kind) const;

  Kind kind_ = Kind::kOther;
  std::string key_;
  std::string name_;  // Dotted, from the top.
  std::string place_;
  std::int64_t position_ = 0;
  std::string text_;
  std::int64_t number_ = 0;
  std::optional<double> decimal_;
  std::vector<TomlValue> children_;
};

// `text` as a TOML string, with its quotes.
std::string TomlQuote(std::string_view text);

}  // namespace kiln
