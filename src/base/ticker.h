#pragma once

#include <functional>
#include <thread>

namespace kiln {

// Calls a function on a thread of its own, at once and then again and again, until it is destroyed.
// The function returns the seconds to wait; destruction does not sit that out.
class Ticker {
 public:
  explicit Ticker(std::function<double()> tick);

 private:
  std::jthread thread_;
};

}  // namespace kiln
