#pragma once

#include <set>
#include <string_view>

#include "project/hub/sources.h"

namespace kiln::project::hub {

// The native files that may see the macro with the module's name: those that mention it, or the
// file name of another such file. The name changes with every edit, so only these are given it.
std::set<fs::path> FilesThatMayUseTheName(const Project& project);

// Whether that macro is in the text.
bool MentionsTheName(std::string_view text);

}  // namespace kiln::project::hub
