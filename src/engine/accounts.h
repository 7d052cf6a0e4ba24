#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "base/clock.h"
#include "engine/timeline.h"

namespace kiln::engine {

struct Totals {
  int run = 0;
  int cached = 0;
  int fallback = 0;
  std::uint64_t peak_memory_bytes = 0;  // Of the whole process tree.
  double saved_seconds = 0;             // What the cached steps took when they ran.
};

// What a build has done so far. Safe to call from many threads.
class Accounts {
 public:
  explicit Accounts(bool keep_timeline) : keep_timeline_(keep_timeline) {}

  void CountRun(double predicted_seconds, double real_seconds);
  // Steps that a cache answered, and a source that had to be compiled plainly.
  void CountCached(int steps, double saved_seconds = 0);
  void CountFallback();
  // What will follow the last step, such as packing and checking the output. The longest counts.
  void ExpectAfterSteps(double seconds);

  // For the timeline. Times are those of Now().
  void Record(Span span);
  void RecordMemory(std::uint64_t used_bytes, std::uint64_t budget_bytes);
  void NotePruned(std::uint64_t before_bytes, std::uint64_t after_bytes);
  void NoteFindings(const std::string& text);  // What a check of the output found.

  bool keeps_timeline() const { return keep_timeline_; }
  Totals totals() const;      // Without the peak.
  Timeline timeline() const;  // Has no spans unless it is kept.
  double pace() const;        // How much longer than predicted the steps have taken.
  double seconds_after_steps() const;
  double seconds_since_last_step() const;

 private:
  const bool keep_timeline_;
  const double origin_ = Now();
  mutable std::mutex mutex_;
  Totals totals_;
  // They start alike, so that one step cannot swing the pace.
  double predicted_seconds_ = 5;
  double real_seconds_ = 5;
  double seconds_after_steps_ = 0;
  double last_step_end_ = origin_;
  Timeline timeline_;
};

}  // namespace kiln::engine
