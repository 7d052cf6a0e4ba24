#pragma once

#include <chrono>

namespace kiln {

// Seconds on a clock that never jumps, from the first call.
inline double Now() {
  static const auto origin = std::chrono::steady_clock::now();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - origin).count();
}

}  // namespace kiln
