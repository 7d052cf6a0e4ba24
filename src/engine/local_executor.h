#pragma once

#include "engine/executor.h"
#include "engine/machine.h"
#include "store/store.h"

namespace kiln::engine {

// Runs steps as children of this process.
class LocalExecutor : public Executor {
 public:
  LocalExecutor(store::Store& store, const Machine& machine, Capacity capacity)
      : store_(store), machine_(machine), capacity_(capacity) {}

  Capacity capacity() const override { return capacity_; }
  bool Accepts(const Step& /*step*/, const Demand& /*demand*/) override { return true; }
  std::optional<Launch> Prepare(const Step& step, const Demand& demand) override;

 private:
  store::Store& store_;
  const Machine& machine_;
  Capacity capacity_;
};

}  // namespace kiln::engine
