#pragma once

#include <cstddef>
#include <functional>

namespace kiln {

// Calls `work` with 0 ... count-1, in that order, from a few threads. After a failure or Ctrl-C no
// more are started, and the exception of the lowest index is thrown. For short work of our own;
// what a build does goes through the engine.
void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace kiln
