#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace kiln::nix {

// A hash as recipes write them: MD5, SHA-1, SHA-256 or SHA-512.
struct Hash {
  std::string algorithm;  // "sha256"
  std::string bytes;

  // "sha256-BASE64", "sha256:DIGITS", or, given the algorithm, bare hexadecimal, Nix's base 32 or
  // base 64. Throws InputError.
  static Hash Parse(std::string_view text, std::string_view algorithm = "");
  std::string Hex() const;
  std::string Base32() const;
  std::string Sri() const;  // "sha256-BASE64"
  bool operator==(const Hash&) const = default;
};

Hash HashOf(std::string_view algorithm, std::string_view bytes);
Hash HashOfFile(std::string_view algorithm, const fs::path& file);
// Of the Nix archive (NAR) of a file, link or folder: names, contents and the executable bit.
Hash HashOfTree(std::string_view algorithm, const fs::path& root);

// What builtins.placeholder gives.
std::string OutputPlaceholder(std::string_view output);

}  // namespace kiln::nix
