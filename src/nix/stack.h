#pragma once

#include <functional>

namespace kiln::nix {

// Whether the calling thread is about to run out of stack. Every recursion over the user's input
// asks, so that deep input is an error and never a crash.
bool StackIsLow();

// Runs `function` to its end on a stack that is large enough for Limits::call_depth, and passes on
// what it throws.
void RunOnLargeStack(const std::function<void()>& function);

}  // namespace kiln::nix
