#include "compile/command/nvcc_plan.h"

#include <algorithm>
#include <cstdlib>

#include "compile/command/unsupported.h"
#include "fuzz.h"

void Fuzz(std::string_view input) {
  namespace compile = kiln::compile;
  try {
    const compile::NvccPlan plan = compile::ParseNvccPlan(input, {{"-I", "a $b", true}}, "k.cu");
    if (plan.stages.empty()) std::abort();
    for (auto stage = plan.stages.begin(); stage != plan.stages.end(); ++stage) {
      const auto is_fed = [&](const compile::Stage& earlier) { return stage->Feeds(earlier); };
      if (stage->argv.empty() || std::any_of(plan.stages.begin(), stage, is_fed)) std::abort();
    }
  } catch (const compile::Unsupported&) {
    // It would run as plain nvcc.
  }
}
