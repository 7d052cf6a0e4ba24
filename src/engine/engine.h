#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "engine/step.h"
#include "engine/timeline.h"
#include "store/store.h"

namespace kiln::engine {

class Executor;

struct Options {
  int jobs = 0;                    // 0: the cores that this process may use.
  std::uint64_t memory_bytes = 0;  // 0: no limit beyond the cgroup's and what is available.
  bool keep_timeline = false;
  std::shared_ptr<Executor> cluster;  // Takes the steps that it accepts off this machine.
};

struct Totals {
  int run = 0;
  int cached = 0;
  int fallback = 0;
  std::uint64_t peak_memory_bytes = 0;  // Of the whole process tree.
  double saved_seconds = 0;             // What the cached steps took when they ran.
};

struct Progress {
  int done = 0;
  int total = 0;  // As far as is known.
  std::uint64_t memory_bytes = 0;
  std::uint64_t memory_budget_bytes = 0;
  double seconds_left = 0;
  std::string current;  // The work that has been running for longest; empty if none is.
};

// Runs steps within the cores and the memory it is given. Callers describe their graph by calling
// from several threads: every call blocks until its work is done, and throws Interrupted on Ctrl-C.
class Engine {
 public:
  Engine(store::Store& store, Options options);
  ~Engine();

  // A step that fails is a result, not an exception. Equal closed steps in flight run once.
  // A step may be stopped and started again, so an open one must bear being repeated.
  StepResult Run(const Step& step);
  // Runs our own code on the calling thread, on one of the cores. Not counted as a step.
  void Compute(const Work& work, const std::function<void()>& function);

  // From history, else the work's own guess.
  double PredictSeconds(const Work& work);
  // Announces work that is yet to be asked for, for the progress line. Negative takes it back.
  void Expect(int steps, double seconds);
  // Counts steps that a caller's own cache answered, and sources that had to be compiled plainly.
  void CountCached(int steps, double saved_seconds = 0);
  void CountFallback();
  // For the timeline: one text's size before and after pruning, and what a check of the output
  // found.
  void NotePruned(std::uint64_t before_bytes, std::uint64_t after_bytes);
  void NoteFindings(const std::string& text);
  // While set, all work is ended as by Ctrl-C: steps are killed and calls throw Interrupted.
  void SetCancelled(bool cancelled);

  Totals totals() const;
  Progress progress() const;
  Timeline timeline() const;  // Empty without Options::keep_timeline.
  int jobs() const;           // How many steps can run at once, a cluster's included.
  std::uint64_t memory_budget_bytes() const;
  store::Store& store();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::engine
