#include "engine/accounts.h"

#include <algorithm>
#include <utility>

namespace kiln::engine {

void Accounts::CountRun(double predicted_seconds, double real_seconds) {
  const std::lock_guard lock(mutex_);
  ++totals_.run;
  predicted_seconds_ += predicted_seconds;
  real_seconds_ += real_seconds;
  last_step_end_ = Now();
}

void Accounts::ExpectAfterSteps(double seconds) {
  const std::lock_guard lock(mutex_);
  seconds_after_steps_ = std::max(seconds_after_steps_, seconds);
}

void Accounts::CountCached(int steps, double saved_seconds) {
  const std::lock_guard lock(mutex_);
  totals_.cached += steps;
  totals_.saved_seconds += saved_seconds;
}

void Accounts::CountFallback() {
  const std::lock_guard lock(mutex_);
  ++totals_.fallback;
}

void Accounts::Record(Span span) {
  if (!keep_timeline_) return;
  for (double* time : {&span.asked, &span.start, &span.end}) *time -= origin_;
  const std::lock_guard lock(mutex_);
  timeline_.spans.push_back(std::move(span));
}

// Keeps changes of over 2%, so a long build's timeline stays small.
void Accounts::RecordMemory(std::uint64_t used_bytes, std::uint64_t budget_bytes) {
  if (!keep_timeline_) return;
  const std::lock_guard lock(mutex_);
  const std::uint64_t last = timeline_.memory.empty() ? 0 : timeline_.memory.back().used_bytes;
  const auto [low, high] = std::minmax(last, used_bytes);
  if (high - low > high / 50)
    timeline_.memory.push_back({Now() - origin_, used_bytes, budget_bytes});
}

void Accounts::NotePruned(std::uint64_t before_bytes, std::uint64_t after_bytes) {
  const std::lock_guard lock(mutex_);
  timeline_.unpruned_bytes += before_bytes;
  timeline_.pruned_bytes += after_bytes;
}

void Accounts::NoteFindings(const std::string& text) {
  const std::lock_guard lock(mutex_);
  timeline_.findings += text;
}

Totals Accounts::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

Timeline Accounts::timeline() const {
  const std::lock_guard lock(mutex_);
  return timeline_;
}

double Accounts::pace() const {
  const std::lock_guard lock(mutex_);
  return real_seconds_ / predicted_seconds_;
}

double Accounts::seconds_after_steps() const {
  const std::lock_guard lock(mutex_);
  return seconds_after_steps_;
}

double Accounts::seconds_since_last_step() const {
  const std::lock_guard lock(mutex_);
  return Now() - last_step_end_;
}

}  // namespace kiln::engine
