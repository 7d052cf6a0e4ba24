#pragma once

#include <string_view>
#include <vector>

#include "compile/job.h"

namespace kiln::compile {

// What --verify holds against a pruned object, as sentences: other GPU code, other strong symbols,
// other static initialisers, or a new undefined symbol that none of `libraries` defines. Weak and
// local symbols may differ, since inlining does.
Strings CompareObjects(std::string_view pruned, std::string_view plain,
                       const std::vector<fs::path>& libraries);

// The shared libraries that the job's object will be loaded beside: Torch's and the runtimes.
std::vector<fs::path> TargetLibraries(Job& job);

}  // namespace kiln::compile
