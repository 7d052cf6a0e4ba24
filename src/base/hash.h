#pragma once

#include <nettle/sha2.h>

#include <array>
#include <compare>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

// A SHA-256 value.
struct Digest {
  std::array<std::uint8_t, 32> bytes{};

  std::string Hex() const;
  std::string Base64() const;  // Standard alphabet, padded.
  static std::optional<Digest> FromHex(std::string_view hex);
  auto operator<=>(const Digest&) const = default;
};

class Hasher {
 public:
  Hasher();
  // Raw bytes, for hashing a stream.
  Hasher& Update(std::string_view bytes);
  // One field of a key. Fields carry their length, so ("ab", "c") differs from ("a", "bc").
  Hasher& Add(std::string_view field);
  Hasher& Add(const Digest& digest);
  Digest Finish() const;

 private:
  sha256_ctx state_{};
};

Digest HashBytes(std::string_view bytes);
Digest HashFile(const std::filesystem::path& path);

}  // namespace kiln
