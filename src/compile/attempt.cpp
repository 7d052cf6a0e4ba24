#include "compile/attempt.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "compile/guards.h"
#include "compile/verify.h"

namespace kiln::compile {
namespace {

Result ResultOf(Attempt attempt) {
  return {.status = attempt.status,
          .output = std::move(attempt.object),
          .diagnostics = std::move(attempt.diagnostics)};
}

std::string WhyUnusable(const Attempt& attempt) {
  if (attempt.status != 0) return attempt.failed_stage + " rejected the pruned text";
  if (!attempt.missing_kernel.empty()) return attempt.missing_kernel;
  return FindMissingBody(attempt.object, attempt.dropped_bodies);
}

}  // namespace

bool MayPrune(const Job& job, const Arguments& options) {
  const bool link_time_code = std::ranges::any_of(options, [](const Argument& option) {
    return option.StartsWith({"-flto", "-emit-llvm"});
  });
  return job.services.options.prune && !link_time_code &&
         !HasArgument(options, {"-G", "-fkeep-inline-functions", "-fkeep-static-functions",
                                "-femit-all-decls", "-fno-eliminate-unused-debug-types"});
}

Result Settle(Job& job, Attempt first, const std::function<Attempt()>& unpruned) {
  if (!first.pruned) return ResultOf(std::move(first));
  const std::string why = WhyUnusable(first);
  if (why.empty() && !job.services.options.verify) return ResultOf(std::move(first));

  Attempt plain = unpruned();
  if (plain.status != 0) return ResultOf(std::move(plain));
  if (!why.empty()) {
    log::Note(fmt::format("{} was compiled without pruning: {}", job.subject, why));
    if (first.status != 0) log::Detail(job.map.UnmapText(first.diagnostics));
    Result result = ResultOf(std::move(plain));
    result.fallback = true;
    return result;
  }
  const Strings differences = CompareObjects(first.object, plain.object, TargetLibraries(job));
  if (differences.empty()) return ResultOf(std::move(first));
  return {.status = 1,
          .diagnostics = fmt::format("error: --verify: {} differs with and without pruning:\n  {}\n"
                                     "hint: build with --no-prune, and please report this\n",
                                     job.subject, Join(differences, "\n  "))};
}

}  // namespace kiln::compile
