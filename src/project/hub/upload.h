#pragma once

#include <string>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"
#include "toolchain/python.h"

namespace kiln::project::hub {

struct UploadRequest {
  fs::path folder;      // Holds the variants, itself or in its build/ or dist/.
  std::string repo_id;  // Empty: `general.hub.repo-id` of the build.toml in or above `folder`.
  std::string branch;   // Empty: `general.hub.branch`, else "v" and the variants' version.
  bool is_private = false;
  bool any_abi = false;  // Also upload variants that break the Hub's ABI rules.
};

struct UploadResult {
  std::string repo_id;
  std::string branch;
  std::string url;
  Strings variants;
  bool changed = false;
};

// Checks every variant, then commits them all at once to build/ of a kernel repository, through the
// huggingface_hub of `python`, which finds the user's token. Other variants on the branch stay.
UploadResult UploadVariants(const UploadRequest& request, const toolchain::Python& python,
                            const Environment& env);

}  // namespace kiln::project::hub
