#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "toolchain/version.h"

namespace kiln::project::recipe {

// Comparisons that must all hold, such as ">=3.18,<4". uv and micromamba read the same text.
class VersionLimit {
 public:
  // Takes <, <=, ==, >= and >. An empty text admits every version.
  static std::optional<VersionLimit> Parse(std::string_view text);

  bool empty() const { return terms_.empty(); }
  // A version that is not known, and so empty, is given the benefit of the doubt.
  bool Admits(const toolchain::Version& version) const;
  VersionLimit And(const VersionLimit& other) const;
  std::string Text() const { return Join(terms_, ","); }

 private:
  Strings terms_;
};

}  // namespace kiln::project::recipe
