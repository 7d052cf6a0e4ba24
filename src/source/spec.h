#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "base/text.h"

namespace kiln::source {

// SOURCE as typed, taken apart. Nothing is read or fetched.
struct SourceSpec {
  enum Kind { kFolder, kArchive, kGit, kUrl, kRequirement };
  Kind kind;
  std::string location;
  fs::path subdirectory;  // From "#subdirectory=DIR": where the project lies in it.
  Strings hashes;         // From "#sha256=HEX" and the like, as "sha256=HEX".

  static SourceSpec Parse(const std::string& typed);  // Throws InputError.
  std::string_view KindName() const;
  bool IsLocal() const {
    return kind == kFolder || kind == kArchive || Contains(location, "file://");
  }
  bool IsWheel() const;
  std::string Shown() const;  // Without any password.
  // Throws InputError unless the download has every one of `hashes`.
  void CheckHashes(std::string_view bytes) const;
};

}  // namespace kiln::source
