#pragma once

#include <optional>
#include <string>

#include "project/artifact.h"
#include "project/context.h"

namespace kiln::project {

// A finished product.
struct BuildResult {
  std::string wheel;         // Its path, or "".
  std::string folder_stamp;  // Of outputs that were built in place, or "".
  ProductFacts facts;
  Evidence evidence;
};

void RememberResult(store::Store& store, const Digest& key, const BuildResult& result);

// The result under `key`, if its evidence holds and its outputs in `folder` have that stamp. Its
// wheel is the one in the output folder if that is intact, and otherwise is written into `scratch`.
// The steps behind it are counted as cached.
std::optional<BuildResult> RecallResult(const Context& context, const Digest& key,
                                        const fs::path& folder, const std::string& folder_stamp,
                                        const fs::path& scratch);

}  // namespace kiln::project
