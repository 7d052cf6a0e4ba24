#pragma once

#include <string>
#include <string_view>

namespace kiln {

// Percent-encoding of a URL's path, whose slashes stay.
std::string EscapePath(std::string_view path);
std::string UnescapePath(std::string_view path);

}  // namespace kiln
