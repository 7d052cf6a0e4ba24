#pragma once

#include <mutex>

namespace kiln::compile {

// Mentions `--kernels on-demand` once, in an ordinary build that kernel templates make long.
class OnDemandAdvice {
 public:
  // For one CUDA source: the seconds of its steps, and those that the option would have saved.
  void Add(double seconds, double avoidable_seconds);

 private:
  std::mutex mutex_;
  double seconds_ = 0;
  double avoidable_seconds_ = 0;
  bool given_ = false;
};

}  // namespace kiln::compile
