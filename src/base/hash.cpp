#include "base/hash.h"

#include <nettle/base16.h>
#include <nettle/base64.h>

#include <charconv>

#include "base/files.h"

namespace kiln {

std::string Digest::Hex() const {
  std::string hex(BASE16_ENCODE_LENGTH(bytes.size()), '\0');
  base16_encode_update(hex.data(), bytes.size(), bytes.data());
  return hex;
}

std::string Digest::Base64() const {
  std::string text(BASE64_ENCODE_RAW_LENGTH(bytes.size()), '\0');
  base64_encode_raw(text.data(), bytes.size(), bytes.data());
  return text;
}

std::optional<Digest> Digest::FromHex(std::string_view hex) {
  Digest digest;
  if (hex.size() != 2 * digest.bytes.size()) return std::nullopt;
  const char* at = hex.data();
  for (std::uint8_t& byte : digest.bytes) {
    if (std::from_chars(at, at + 2, byte, 16).ptr != at + 2) return std::nullopt;
    at += 2;
  }
  return digest;
}

Hasher::Hasher() { sha256_init(&state_); }

Hasher& Hasher::Update(std::string_view bytes) {
  sha256_update(&state_, bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
  return *this;
}

Hasher& Hasher::Add(std::string_view field) {
  return Update(std::to_string(field.size()) + ":").Update(field);
}

Hasher& Hasher::Add(const Digest& digest) {
  return Add({reinterpret_cast<const char*>(digest.bytes.data()), digest.bytes.size()});
}

Digest Hasher::Finish() const {
  sha256_ctx copy = state_;
  Digest digest;
  sha256_digest(&copy, digest.bytes.size(), digest.bytes.data());
  return digest;
}

Digest HashBytes(std::string_view bytes) { return Hasher().Update(bytes).Finish(); }

Digest HashFile(const fs::path& path) {
  Hasher hasher;
  ReadInChunks(path, [&](std::string_view chunk) { hasher.Update(chunk); });
  return hasher.Finish();
}

}  // namespace kiln
