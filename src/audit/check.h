#pragma once

#include <string>

#include "audit/output_check.h"
#include "store/store.h"

namespace kiln::audit {

// What every `build` ends with: audits the output and imports it, side by side. Needs no GPU or
// driver. Prints warnings; on any error prints the findings and throws Error. A pass is remembered
// under the output's content and the environment, so asking again costs a few milliseconds.
void CheckOutput(store::Store& store, const OutputCheck& check);

// Stands in for `kernel-abi-check`, with its defaults. An empty field is not checked.
struct AbiPolicy {
  std::string manylinux = "manylinux_2_28";
  std::string python_abi = "3.9";
  std::string torch_stable_abi;
  std::string macos = "15.0";
};

// One line for each way in which a library, or those in a folder, break `policy`.
Strings CheckAbi(const fs::path& path, const AbiPolicy& policy);

}  // namespace kiln::audit
