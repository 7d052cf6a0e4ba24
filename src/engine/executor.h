#pragma once

#include <cstdint>
#include <string>

#include "engine/pool.h"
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

// A place where steps run. The engine keeps a pool of its capacity and calls from many threads.
class Executor {
 public:
  struct Capacity {
    int cores = 0;
    std::uint64_t memory_bytes = 0;
  };

  virtual ~Executor() = default;
  virtual Capacity capacity() const = 0;
  // May wait until there is somewhere to run it, or `pool` is cancelled.
  virtual bool Accepts(const Step& step, const Demand& demand, const Pool& pool) = 0;
  // Returns early, with any fate, once the lease is stopped.
  virtual Attempt Execute(const Step& step, Lease& lease) = 0;
};

}  // namespace kiln::engine
