#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/request.h"
#include "engine/engine.h"

namespace kiln::compile {

struct Options {
  bool prune = true;
  bool verify = false;  // Also build unpruned, and fail where the two differ.
};

// False for calls that gain nothing from the engine, such as `--version`, `-E` or reading from
// stdin. A shim runs those itself. Looks at the arguments alone.
bool BenefitsFromEngine(const Strings& argv);

// Turns compiler commands into steps, and their results back into what the command would have
// given. Safe to call from many threads.
class Compiler {
 public:
  Compiler(engine::Engine& engine, Options options);
  ~Compiler();

  // A command that fails is an outcome, with the real compiler's diagnostics and status. Equal
  // requests in flight, speculative or not, share their work.
  Outcome Run(const Request& request);

  // Runs them side by side, the longest first, writes their products and prints their diagnostics.
  // Starts no more after a failure, and then throws an Error that names the source.
  void RunAll(const std::vector<Request>& requests);

  // Whether every file outside `roots` that these outcomes read or looked for is as it was. If so,
  // the number of steps behind them. The caller vouches for the files inside `roots`.
  std::optional<int> StillHolds(const Strings& receipts, const std::vector<Root>& roots);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::compile
