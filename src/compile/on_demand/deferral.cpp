#include "compile/on_demand/deferral.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/log.h"
#include "kernels/ptx.h"
#include "kernels/shared_state.h"
#include "kernels/stub.h"

namespace kiln::compile {
namespace {

// The options of ptxas, which are the same for every architecture. Without a stage of it, they are
// those that nvcc leaves for the driver.
Strings PtxasOptions(const NvccPlan& plan) {
  for (const Stage& stage : plan.stages) {
    if (stage.tool != Stage::kPtxas) continue;
    Strings options(stage.argv.begin() + 1, stage.argv.end());
    std::erase_if(options, [](const std::string& word) {
      return word == "-o" || word.starts_with("-arch=") || word.starts_with("source.");
    });
    return options;
  }
  for (const Stage& stage : plan.stages) {
    for (const std::string& word : stage.argv) {
      if (word.starts_with("--cmdline=")) return SplitAny(word.substr(word.find('=') + 1));
    }
  }
  return {};
}

class Deferrer {
 public:
  Deferrer(Job& job, const NvccPlan& plan, const engine::Files& texts, Pruning pruning)
      : job_(job), plan_(plan), source_(job, plan, texts, pruning) {}

  Task<Substitutes> Nodes() {
    return source_.List({kernels::kPlainKernels}, [this] { return AfterListing(); });
  }

 private:
  Task<Substitutes> AfterListing() {
    const std::string ptx = source_.listing()->outputs.at(kernels::kUnitPtx).Read();
    std::set<kernels::KernelId> wanted = {kernels::kPlainKernels};
    const auto instances = kernels::Placeholders(ptx);
    for (const auto& [name, id] : instances) {
      if (job_.services.options.kernels.listed.contains(name)) wanted.insert(id);
    }
    for (const auto& [name, id] : instances)
      unit_.kernels.push_back({name, id, wanted.contains(id)});
    if (instances.empty()) {
      NoteCompiledWhole(job_, "it has no instance of a kernel template");
      return engine::Ready(Substitutes{source_.OutputsOf(source_.stub_stage(), *source_.listing()),
                                       source_.listing()->out + source_.listing()->err});
    }
    unit_.compiler = kernels::CompilerVersion(ptx);
    if (unit_.compiler.empty()) return source_.LeaveWhole("this cicc does not tell its version");
    if (const std::string why = source_.WhyInseparable(ptx); !why.empty())
      return source_.LeaveWhole(why);

    const std::string rest = kernels::WithoutPlaceholders(ptx);
    engine::Needs runs;
    for (const Stage* stage : source_.cicc_stages()) {
      const std::string empty =
          wanted.size() == 1 ? kernels::RetargetEmptyPtx(rest, stage->arch) : "";
      if (!empty.empty()) {
        substitutes_.files[source_.PtxName(*stage)] = engine::Content::Of(empty);
        continue;
      }
      const bool is_listing = wanted.size() == 1 && stage == &source_.stub_stage();
      runs_[stage] = is_listing
                         ? source_.listing()
                         : source_.Cicc(*stage, wanted, wanted.size() == 1 ? "listing" : "listed");
      runs.push_back(runs_[stage]);
    }
    return engine::Finally(runs, [this] {
      engine::Work work = job_.WorkOf("pack");
      work.guessed_seconds = 0.3;
      return job_.services.engine.Compute(work, [this] { return Finish(); });
    });
  }

  // Returns why the source must be compiled whole, or "".
  std::string TakeReadyKernels(const Stage& stage, const Task<engine::StepResult>& run) {
    if (!run.ok()) return "cicc fails for " + stage.arch;
    const std::string ptx = kernels::WithoutPlaceholders(run->outputs.at(kernels::kUnitPtx).Read());
    const Strings compiled = kernels::CompiledKernels(ptx);
    const kernels::KernelNames names(compiled.begin(), compiled.end());
    for (const kernels::Instance& kernel : unit_.kernels) {
      if (kernel.ready != names.contains(kernel.name))
        return "its kernels differ for " + stage.arch;
    }
    substitutes_.files[source_.PtxName(stage)] = job_.OnDisk(ptx);
    substitutes_.diagnostics += run->out + run->err;
    return kernels::WhyKernelsShareState(ptx, source_.GuardedText(stage));
  }

  Task<Substitutes> Finish() {
    if (runs_.empty()) substitutes_.diagnostics = source_.listing()->out + source_.listing()->err;
    for (const auto& [stage, run] : runs_) {
      if (const std::string why = TakeReadyKernels(*stage, run); !why.empty())
        return source_.LeaveWhole(why);
    }
    const std::optional<std::string> stub =
        kernels::HoldBackKernels(source_.listing()->outputs.at(GuardedSource::kStub).Read(), unit_);
    if (!stub) return source_.LeaveWhole("this nvcc's kernel stubs are not understood");
    substitutes_.files[source_.StubName()] = job_.OnDisk(*stub);
    substitutes_.files.merge(source_.HostTextWithoutInstances());
    substitutes_.section =
        engine::Ready(LateSection{std::string(kernels::kUnitSection), job_.OnDisk(PackUnit())});
    const auto waiting = std::ranges::count(unit_.kernels, false, &kernels::Instance::ready);
    log::Detail(fmt::format("{}: {} of its {} kernel instances wait", job_.subject, waiting,
                            unit_.kernels.size()));
    return engine::Ready(std::move(substitutes_));
  }

  std::string PackUnit() {
    unit_.source = job_.subject;
    unit_.module_id = source_.module_id();
    unit_.ptxas = PtxasOptions(plan_);
    Strings texts;
    if (std::ranges::all_of(unit_.kernels, &kernels::Instance::ready))
      return kernels::WriteUnit(unit_, texts);
    for (const Stage* stage : source_.cicc_stages()) {
      kernels::UnitText& text =
          unit_.texts.emplace_back(kernels::UnitText{stage->arch, source_.CiccArguments(*stage)});
      for (const Stage& later : plan_.stages) {
        if (later.tool == Stage::kPtxas && stage->Feeds(later)) text.targets.push_back(later.arch);
      }
      texts.push_back(source_.GuardedText(*stage));
    }
    return kernels::WriteUnit(unit_, texts);
  }

  Job& job_;
  const NvccPlan& plan_;
  GuardedSource source_;
  std::map<const Stage*, Task<engine::StepResult>> runs_;
  kernels::Unit unit_;
  Substitutes substitutes_;
};

}  // namespace

Task<Substitutes> DeferKernels(Job& job, const NvccPlan& plan, const engine::Files& texts,
                               Pruning pruning) {
  return job.Make<Deferrer>(job, plan, texts, pruning).Nodes();
}

}  // namespace kiln::compile
