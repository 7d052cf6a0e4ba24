#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "base/text.h"

// The text files in a .dist-info folder.
namespace kiln::package {

// METADATA, WHEEL or PKG-INFO: "Name: value" lines, then a blank line and a free body. Names match
// in any case, and what is not edited keeps its order and text.
class Metadata {
 public:
  explicit Metadata(std::string_view text = "");

  std::string Get(std::string_view name) const;  // The first value, or "".
  Strings GetAll(std::string_view name) const;
  // Puts `values` where the first field of that name was, or at the end. None removes the field.
  void Set(std::string_view name, const Strings& values);
  std::string Text() const;

 private:
  std::vector<std::pair<std::string, std::string>> fields_;
  std::string body_;  // With the blank line before it.
};

// A row of RECORD. RECORD itself and bytecode have no hash or size.
struct RecordRow {
  std::string path;
  std::string hash;  // "sha256=..."
  std::string size;
  bool operator==(const RecordRow&) const = default;
};

std::vector<RecordRow> ParseRecord(std::string_view text);
std::string FormatRecord(const std::vector<RecordRow>& rows);
std::string RecordHash(const Digest& digest);

// Lower case, with each run of "-", "_" and "." as one `separator`: "Foo.Bar" gives "foo-bar".
std::string NormalizeName(std::string_view name, char separator = '-');

}  // namespace kiln::package
