#include "project/recipe/version_limit.h"

#include <algorithm>

namespace kiln::project::recipe {
namespace {

std::string OperatorOf(const std::string& term) {
  return term.substr(0, term.find_first_not_of("<=>"));
}

}  // namespace

std::optional<VersionLimit> VersionLimit::Parse(std::string_view text) {
  VersionLimit limit;
  limit.terms_ = SplitAny(ReplaceAll(text, " ", ""), ",");
  for (const std::string& term : limit.terms_) {
    const std::string sign = OperatorOf(term);
    if (std::ranges::count(Strings{"<", "<=", "==", ">=", ">"}, sign) == 0 ||
        !toolchain::Version::Parse(term.substr(sign.size()))) {
      return std::nullopt;
    }
  }
  return limit;
}

bool VersionLimit::Admits(const toolchain::Version& version) const {
  return version.empty() || std::ranges::all_of(terms_, [&](const std::string& term) {
           const std::string sign = OperatorOf(term);
           const auto bound = toolchain::Version::Leading(term.substr(sign.size()));
           if (version == bound) return Contains(sign, "=");
           return Contains(sign, version < bound ? "<" : ">");
         });
}

VersionLimit VersionLimit::And(const VersionLimit& other) const {
  VersionLimit both = *this;
  for (const std::string& term : other.terms_) {
    if (std::ranges::count(both.terms_, term) == 0) both.terms_.push_back(term);
  }
  return both;
}

}  // namespace kiln::project::recipe
