#pragma once

#include "base/environment.h"
#include "engine/engine.h"

// How the calls that are served in their own processes still count in the totals of `run`: each
// adds a line to a file beside the socket that `env` names.
namespace kiln::shim {

void AddToStepLog(const Environment& env, const engine::Totals& totals);
engine::Totals ReadStepLog(const Environment& env);

}  // namespace kiln::shim
