#pragma once

#include <string>
#include <string_view>

namespace kiln::shim {

// The cure for a well-known failure in a compiler's or linker's output, or "".
std::string AdviceFor(std::string_view diagnostics);

}  // namespace kiln::shim
