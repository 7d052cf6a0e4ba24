#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/request.h"
#include "compile/settings.h"
#include "engine/engine.h"

namespace kiln::compile {

class Shard;

// Turns compiler commands into nodes, and their results back into what the command would have
// given. Safe to call from many threads. It must outlive its nodes.
class Compiler {
 public:
  // With a shard, which must outlive it, other jobs' commands give placeholders.
  Compiler(engine::Engine& engine, CompileSettings settings, Shard* shard = nullptr);
  ~Compiler();

  const Shard* shard() const;

  // The nodes that answer a command. One that fails is an outcome, with the real compiler's
  // diagnostics and status. Equal requests under way, run ahead or not, share their work.
  engine::Task<Outcome> Plan(const std::shared_ptr<const Request>& request);
  // Starts those and waits.
  Outcome Run(const Request& request);

  // Runs them side by side, writes their products and prints their diagnostics. After a failure it
  // starts no more, and throws an Error that names the source.
  void RunAll(const std::vector<Request>& requests);

  // Whether every file outside `roots` that these outcomes read or looked for is as it was. If so,
  // the number of steps behind them. The caller vouches for the files inside `roots`.
  std::optional<int> StillHolds(const Strings& receipts, const std::vector<Root>& roots);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::compile
