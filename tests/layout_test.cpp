#include <gtest/gtest.h>

#include <algorithm>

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

}  // namespace
}  // namespace kiln
