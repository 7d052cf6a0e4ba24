#pragma once

#include <string_view>

namespace kiln {

// The version of torchkiln itself, such as "0.1.0".
std::string_view ProgramVersion();

// A digest of the program's sources, made when it is built. It belongs in the key of every result
// that torchkiln's own logic has shaped.
std::string_view ProgramDigest();

}  // namespace kiln
