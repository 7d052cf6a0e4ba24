#include "shim/advice.h"

#include "base/text.h"

namespace kiln::shim {

std::string AdviceFor(std::string_view diagnostics) {
  const auto says = [&](std::string_view text) { return Contains(diagnostics, text); };
  // As GNU ld and lld put it.
  if ((says("hidden symbol") && says("isn't defined")) || says("undefined hidden symbol")) {
    return "since CUDA 13 a kernel template that one file instantiates cannot be launched from "
           "another. If that is the symbol, pass "
           "--env NVCC_APPEND_FLAGS=-static-global-template-stub=false";
  }
  if (says("Python.h: No such file") || says("'Python.h' file not found")) {
    return "install this Python's headers, which are python3-dev on Debian and Ubuntu";
  }
  return "";
}

}  // namespace kiln::shim
