#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace kiln::compile {

inline constexpr const char* kHipText = "source.hipi";

struct HipStage {
  std::string kind;    // "compile", "lld" or "bundle".
  std::string target;  // As --offload-arch names it; empty for the bundler and the host.
  Strings argv;
  std::vector<fs::path> tool;
  std::vector<std::size_t> after;  // The stages whose outputs it reads.
  std::string output;
};

// Reads what `hipcc -###` prints. The last stage is the host's compile. Throws Unsupported.
std::vector<HipStage> ParseHipPlan(std::string_view listing, const Strings& targets);

}  // namespace kiln::compile
