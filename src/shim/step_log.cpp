#include "shim/step_log.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <sstream>

#include "base/files.h"
#include "shim/layout.h"

namespace kiln::shim {
namespace {

std::string StepLogPath(const Environment& env) { return Lookup(env, kSocketVariable) + ".steps"; }

}  // namespace

void AddToStepLog(const Environment& env, const engine::Totals& totals) {
  if (!env.contains(kSocketVariable)) return;
  const Fd log(open(StepLogPath(env).c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
  WriteAll(log.get(), fmt::format("{} {} {}\n", totals.run, totals.cached, totals.fallback));
}

engine::Totals ReadStepLog(const Environment& env) {
  std::istringstream lines(TryReadFile(StepLogPath(env)).value_or(""));
  engine::Totals totals;
  for (int run = 0, cached = 0, fallback = 0; lines >> run >> cached >> fallback;) {
    totals.run += run;
    totals.cached += cached;
    totals.fallback += fallback;
  }
  return totals;
}

}  // namespace kiln::shim
