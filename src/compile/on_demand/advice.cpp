#include "compile/on_demand/advice.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace kiln::compile {

void OnDemandAdvice::Add(double seconds, double avoidable_seconds) {
  constexpr double kWorthMentioning = 60;
  const std::lock_guard lock(mutex_);
  seconds_ += seconds;
  avoidable_seconds_ += std::max(avoidable_seconds, 0.0);
  if (given_ || avoidable_seconds_ < std::max(kWorthMentioning, seconds_ / 2)) return;
  given_ = true;
  log::Note(fmt::format(
      "the CUDA sources so far took {} to compile, and would take about {} with --kernels "
      "on-demand, which compiles each instance of a kernel template at its first use",
      FormatDuration(seconds_), FormatDuration(seconds_ - avoidable_seconds_)));
}

}  // namespace kiln::compile
