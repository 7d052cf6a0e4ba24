#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/process.h"
#include "engine/scheduler.h"
#include "engine/step.h"

namespace kiln::engine {

// One try at a step.
struct Attempt {
  enum Fate {
    kFinished,  // The result is the program's own, good or bad.
    kKilled,    // From outside: by the kernel for lack of memory, or with its node.
    kDeclined,  // This executor cannot run it.
  };
  Fate fate = kFinished;
  StepResult result;
  std::uint64_t peak_memory_bytes = 0;  // 0: not known.
  double cpu_seconds = 0;
  std::string node;  // Empty for this machine.
};

// How an executor would run a step: the engine starts the command, and hands back what came of it.
struct Launch {
  Command command;  // Without arguments if there is nothing to run.
  // `stopped`: by the engine, to make room or because it is no longer wanted.
  std::function<Attempt(ProcessResult, bool stopped)> collect;
};

// A place where steps run. The engine keeps a pool of its capacity. It calls from many threads, and
// no call may wait for long.
class Executor {
 public:
  struct Capacity {
    int cores = 0;
    std::uint64_t memory_bytes = 0;
    bool presumed = false;  // It is yet to be granted, and steps wait until it is.
  };

  virtual ~Executor() = default;
  virtual Capacity capacity() const = 0;
  virtual bool Accepts(const Step& step, const Demand& demand) = 0;
  // Nothing if there is no room for it just now. `step` outlives the launch.
  virtual std::optional<Launch> Prepare(const Step& step, const Demand& demand) = 0;
};

}  // namespace kiln::engine
