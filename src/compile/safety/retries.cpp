#include "compile/safety/retries.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "compile/safety/gpu_check.h"
#include "compile/safety/guards.h"
#include "compile/safety/host_check.h"
#include "compile/safety/own_error.h"
#include "compile/safety/target_libraries.h"

namespace kiln::compile {
namespace {

Result ResultOf(const Attempt& attempt) {
  return {.status = attempt.status,
          .output = attempt.object.Read(),
          .diagnostics = attempt.diagnostics};
}

SymbolTest DefinedByTarget(Job& job) {
  return [&job](std::string_view symbol) { return TargetDefines(job, symbol); };
}

std::string WhyUnusable(Job& job, const Attempt& attempt) {
  if (!attempt.pruned) return "";
  if (attempt.status != 0) return attempt.failed_stage + " rejected the pruned text";
  if (!attempt.missing_kernel.empty()) return attempt.missing_kernel;
  return FindMissingBody(attempt.object.Read(), attempt.dropped_bodies, DefinedByTarget(job));
}

Task<Result> FallBack(Job& job, const std::string& why, const MakeAttempt& attempt) {
  const Task<Attempt> plain = attempt(std::nullopt);
  return engine::Then({plain}, [&job, why, plain] {
    Result result = ResultOf(*plain);
    if (result.status != 0) return result;
    log::Note(fmt::format("{} was compiled without pruning: {}", job.subject, why));
    result.fallback = true;
    return result;
  });
}

Result Verdict(const Job& job, const Attempt& pruned, Strings differences) {
  constexpr std::size_t kMostShown = 5;
  if (differences.empty()) return ResultOf(pruned);
  if (const std::size_t count = differences.size(); count > kMostShown) {
    differences.resize(kMostShown);
    differences.push_back(fmt::format("and {} more", count - kMostShown));
  }
  return {.status = 1,
          .diagnostics = fmt::format("error: --verify: {} differs with and without pruning:\n  {}\n"
                                     "hint: build with --no-prune, and please report this\n",
                                     job.subject, Join(differences, "\n  "))};
}

// `found` is what differs in the GPU code.
Task<Result> VerifyHostCode(Job& job, const Task<Attempt>& pruned, const HostCheck& whole_check,
                            const Strings& found, const MakeAttempt& unpruned) {
  const Task<engine::StepResult> ours = pruned->host_check();
  const Task<engine::StepResult> theirs = whole_check();
  return engine::Finally({ours, theirs}, [&job, pruned, whole_check, found, unpruned, ours,
                                          theirs] {
    Strings differences = found;
    if (ours.ok() && theirs.ok()) {
      const auto object = [](const auto& step) { return step->outputs.begin()->second.Read(); };
      const Strings host = CompareHostCode(object(ours), object(theirs), DefinedByTarget(job));
      if (found.empty() && !host.empty() && pruned->through_cudafe) {
        const Task<Attempt> again = pruned->through_cudafe();
        return engine::Then({again}, [&job, pruned, again, whole_check, unpruned, host] {
          if (!WhyUnusable(job, *again).empty()) return engine::Ready(Verdict(job, *pruned, host));
          log::Note(fmt::format(
              "--verify: {} is built with all its host code through cudafe++, since otherwise {}",
              job.subject, host[0]));
          return VerifyHostCode(job, again, whole_check, {}, unpruned);
        });
      }
      differences.insert(differences.end(), host.begin(), host.end());
    } else if (found.empty()) {  // As when an intrinsic needs its operand folded.
      return FallBack(job, "--verify cannot compile its host code without optimising", unpruned);
    }
    return engine::Ready(Verdict(job, *pruned, std::move(differences)));
  });
}

// For an attempt that the guards have passed, or that was not pruned.
Task<Result> Accept(Job& job, const Task<Attempt>& pruned, const MakeAttempt& attempt) {
  if (!pruned->pruned || !job.services.options.verify) return engine::Ready(ResultOf(*pruned));
  if (pruned->whole_host_check) {
    return VerifyHostCode(job, pruned, pruned->whole_host_check, {}, attempt);
  }
  const Task<Attempt> plain = attempt(std::nullopt);
  return engine::Then({plain}, [&job, pruned, plain] {
    if (plain->status != 0) return engine::Ready(ResultOf(*plain));
    return VerifyHostCode(job, pruned, plain->host_check,
                          plain->code_objects.empty()
                              ? CompareGpuCode(pruned->object.Read(), plain->object.Read())
                              : CompareCodeObjects(pruned->code_objects, plain->code_objects),
                          [plain](Pruning) { return plain; });
  });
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

Task<Result> RetryUntilSafe(Job& job, const Task<Attempt>& first, const MakeAttempt& attempt) {
  return engine::Then({first}, [&job, first, attempt] {
    const std::string why = WhyUnusable(job, *first);
    if (why.empty()) return Accept(job, first, attempt);
    if (first->status != 0 &&
        IsErrorOfTheSource(first->diagnostics, job.invocation.source, job.scratch.path())) {
      return engine::Ready(ResultOf(*first));
    }
    log::Detail(fmt::format("{}: pruning again, more cautiously, since {}", job.subject, why));
    if (first->status != 0) log::Detail(job.map.UnmapText(first->diagnostics));
    const Task<Attempt> cautious = attempt(prune::Depth::kCautious);
    return engine::Then({cautious}, [&job, cautious, attempt] {
      const std::string why_still = WhyUnusable(job, *cautious);
      return why_still.empty() ? Accept(job, cautious, attempt) : FallBack(job, why_still, attempt);
    });
  });
}

}  // namespace kiln::compile
