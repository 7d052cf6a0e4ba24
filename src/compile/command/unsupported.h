#pragma once

#include <stdexcept>

namespace kiln::compile {

// Thrown where a command is not fully understood. It then runs as it is; what() says why.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kiln::compile
