#pragma once

#include <string>

#include "base/text.h"

namespace kiln::shim {

// The text of a .ninja_log, changed so that what `from[i]` built counts as built by `to[i]`. Other
// entries, and logs with a hash function that we do not know, stay as they are.
std::string WithCommandsReplaced(const std::string& log, const Strings& from, const Strings& to);

}  // namespace kiln::shim
