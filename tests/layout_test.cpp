#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/files.h"
#include "base/text.h"

namespace kiln {
namespace {

// From the bottom up, as in docs/architecture.md.
const std::vector<std::string> kLayers = {
    "runtime", "base", "binary",  "store", "engine", "toolchain", "prune",   "kernels",
    "compile", "shim", "package", "audit", "nix",    "source",    "project", "cli"};

std::ptrdiff_t Height(const fs::path& relative) {
  return std::ranges::find(kLayers, relative.begin()->string()) - kLayers.begin();
}

TEST(Layout, AFolderIncludesOnlyFoldersBelowIt) {
  int includes = 0;
  for (const fs::path& file : ListFiles("src")) {
    if (file.extension() != ".cpp" && file.extension() != ".h") continue;
    if (Contains(file.string(), "/data/")) continue;
    ASSERT_LT(Height(file), std::ssize(kLayers)) << file << " is in no layer";
    for (const std::string& line : SplitLines(ReadFile("src" / file))) {
      if (!line.starts_with("#include \"")) continue;
      ++includes;
      EXPECT_LE(Height(Split(line, '"').at(1)), Height(file)) << file << ": " << line;
    }
  }
  EXPECT_GT(includes, 0);
}

// A unit is a header with its source file.
using Includes = std::map<std::string, std::set<std::string>>;

bool LeadsTo(const Includes& includes, const std::string& from, const std::string& to,
             std::set<std::string>& seen) {
  const auto found = includes.find(from);
  if (found == includes.end() || !seen.insert(from).second) return false;
  return found->second.contains(to) || std::ranges::any_of(found->second, [&](const auto& next) {
           return LeadsTo(includes, next, to, seen);
         });
}

TEST(Layout, NoIncludesRunBothWays) {
  Includes includes;
  for (const fs::path& file : ListFiles("src")) {
    if ((file.extension() != ".cpp" && file.extension() != ".h") ||
        Contains(file.string(), "/data/"))
      continue;
    const std::string unit = fs::path(file).replace_extension();
    for (const std::string& line : SplitLines(ReadFile("src" / file))) {
      if (!line.starts_with("#include \"")) continue;
      const std::string other = fs::path(Split(line, '"').at(1)).replace_extension();
      if (other != unit) includes[unit].insert(other);
    }
  }
  for (const auto& [unit, included] : includes) {
    for (const std::string& other : included) {
      std::set<std::string> seen;
      EXPECT_FALSE(LeadsTo(includes, other, unit, seen)) << other << " leads back to " << unit;
    }
  }
}

}  // namespace
}  // namespace kiln
