#pragma once

#include <string_view>

namespace kiln {

// The version of torchkiln itself, such as "0.1.0".
std::string_view ProgramVersion();

}  // namespace kiln
