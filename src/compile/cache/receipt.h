#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/cache/manifest.h"

// A receipt is a line of shell words: its version (1), the blob of a manifest entry's reads, the
// number of steps, the working folder, and then the name and path of each root.
namespace kiln::compile {

std::string MakeReceipt(const Digest& reads, int steps, const fs::path& cwd, const PathMap& map);

// See Compiler::StillHolds.
std::optional<int> CheckReceipts(store::Store& store, const Strings& receipts,
                                 const std::vector<Root>& vouched);

}  // namespace kiln::compile
