#include "compile/safety/attempt.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "compile/safety/guards.h"
#include "compile/safety/target_libraries.h"
#include "compile/safety/verify.h"

namespace kiln::compile {
namespace {

Result ResultOf(Attempt attempt) {
  return {.status = attempt.status,
          .output = std::move(attempt.object),
          .diagnostics = std::move(attempt.diagnostics)};
}

std::string WhyUnusable(const Attempt& attempt, const SymbolTest& target_defines) {
  if (!attempt.pruned) return "";
  if (attempt.status != 0) return attempt.failed_stage + " rejected the pruned text";
  if (!attempt.missing_kernel.empty()) return attempt.missing_kernel;
  return FindMissingBody(attempt.object, attempt.dropped_bodies, target_defines);
}

}  // namespace

Pruning PruningFor(const Job& job, const Arguments& options) {
  const auto forbids = [](const Argument& option) {
    return option.StartsWith({"-flto", "-emit-llvm"}) ||
           option.Is({"-G", "-fkeep-inline-functions", "-fkeep-static-functions",
                      "-femit-all-decls", "-fno-eliminate-unused-debug-types"});
  };
  if (!job.services.options.prune || job.invocation.language == "c" ||
      std::ranges::any_of(options, forbids) ||
      std::ranges::any_of(job.invocation.options, forbids)) {
    return std::nullopt;
  }
  return prune::Depth::kDeep;
}

Result Settle(Job& job, Attempt attempt, const std::function<Attempt(Pruning)>& redo) {
  const auto target_defines = [&](std::string_view symbol) { return TargetDefines(job, symbol); };
  std::string why = WhyUnusable(attempt, target_defines);
  if (!why.empty()) {
    log::Detail(fmt::format("{}: pruning again, more cautiously, since {}", job.subject, why));
    if (attempt.status != 0) log::Detail(job.map.UnmapText(attempt.diagnostics));
    attempt = redo(prune::Depth::kCautious);
    why = WhyUnusable(attempt, target_defines);
  }
  if (why.empty() && !(attempt.pruned && job.services.options.verify)) {
    return ResultOf(std::move(attempt));
  }

  Attempt plain = redo(std::nullopt);
  if (plain.status != 0) return ResultOf(std::move(plain));
  if (!why.empty()) {
    log::Note(fmt::format("{} was compiled without pruning: {}", job.subject, why));
    Result result = ResultOf(std::move(plain));
    result.fallback = true;
    return result;
  }
  const Strings differences = CompareObjects(attempt.object, plain.object, target_defines);
  if (differences.empty()) return ResultOf(std::move(attempt));
  return {.status = 1,
          .diagnostics = fmt::format("error: --verify: {} differs with and without pruning:\n  {}\n"
                                     "hint: build with --no-prune, and please report this\n",
                                     job.subject, Join(differences, "\n  "))};
}

}  // namespace kiln::compile
