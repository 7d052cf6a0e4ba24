#include "compile/drivers/guarded_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "compile/drivers/module_id.h"
#include "compile/drivers/nvcc_steps.h"
#include "kernels/shared_state.h"
#include "kernels/unit.h"

namespace kiln::compile {
namespace {

const std::string* NameEndingIn(const Strings& names, std::string_view ending) {
  const auto found =
      std::ranges::find_if(names, [&](auto& name) { return name.ends_with(ending); });
  return found == names.end() ? nullptr : &*found;
}

}  // namespace

GuardedSource::GuardedSource(Job& job, const NvccPlan& plan, engine::Files texts, Pruning pruning)
    : job_(job),
      plan_(plan),
      texts_(std::move(texts)),
      pruning_(pruning),
      module_id_(ModuleId(job)) {
  for (const Stage& stage : plan.stages) {
    if (stage.tool == Stage::kCudafe) host_stage_ = &stage;
    if (stage.tool != Stage::kCicc) continue;
    cicc_stages_.push_back(&stage);
    if (stage.Feeds(plan.stages.back())) stub_stage_ = &stage;
  }
}

std::string GuardedSource::WhyPlanIsUnfit() const {
  for (const Stage& stage : plan_.stages) {
    for (const std::string& word : stage.argv) {
      if (Argument{word}.Is({"--device-c", "--extensible-whole-program", "-ewp"})) {
        return "its GPU code is relocatable (-rdc)";
      }
      if (stage.tool == Stage::kCicc && word == "-g")
        return "its GPU code has debug information (-G)";
      if (stage.tool == Stage::kHostCompile && word.starts_with("-flto"))
        return "its host code is compiled with -flto";
    }
  }
  const auto is_usual = [&](const Stage* cicc) {
    const std::string* text = NameEndingIn(cicc->inputs, ".ii");
    const std::string* ptx = NameEndingIn(cicc->outputs, ".ptx");
    return text != nullptr && ptx != nullptr && LocalName(*cicc, *text) == kernels::kUnitSource &&
           LocalName(*cicc, *ptx) == kernels::kUnitPtx &&
           plan_.module_id_file == kernels::kUnitModuleId &&
           cicc->outputs.size() == (cicc == stub_stage_ ? 2 : 1);
  };
  const bool usual = stub_stage_ != nullptr && host_stage_ != nullptr &&
                     std::ranges::all_of(cicc_stages_, is_usual) &&
                     NameEndingIn(host_stage_->inputs, ".ii") != nullptr &&
                     NameEndingIn(stub_stage_->outputs, ".stub.c") != nullptr;
  return usual ? "" : "nvcc's stages are not the usual ones";
}

Task<std::string> GuardedSource::Guard() {
  if (std::string why = WhyPlanIsUnfit(); !why.empty()) return engine::Ready(std::move(why));
  engine::Work work = job_.WorkOf("guard");
  for (const auto& [name, text] : texts_) work.input_bytes += text.size();
  work.guessed_seconds = 1e-8 * static_cast<double>(work.input_bytes);
  return job_.services.engine.Compute(work, [this]() -> std::string {
    for (auto& [name, text] : texts_) {
      std::optional<std::string> guarded =
          kernels::GuardKernels(text.Read(), job_.services.options.kernels.on_demand);
      if (!guarded) return "it defines no kernel template";
      text = job_.OnDisk(std::move(*guarded));
    }
    return "";
  });
}

Task<Substitutes> GuardedSource::List(std::set<kernels::KernelId> wanted,
                                      std::function<Task<Substitutes>()> next) {
  const Task<std::string> obstacle = Guard();
  const auto after_listing = [this, next = std::move(next)] {
    return listing_.ok()
               ? next()
               : LeaveWhole("cicc rejects it with its kernels left out, as it does before C++14");
  };
  return engine::Then({obstacle}, [this, obstacle, wanted = std::move(wanted), after_listing] {
    if (!obstacle->empty()) return LeaveWhole(*obstacle);
    listing_ = Cicc(*stub_stage_, wanted, "listing");
    return engine::Finally({listing_}, after_listing);
  });
}

Task<Substitutes> GuardedSource::LeaveWhole(const std::string& why) const {
  NoteCompiledWhole(job_, why);
  return engine::Ready(Substitutes());
}

const std::string& GuardedSource::TextName(const Stage& stage) const {
  return *NameEndingIn(stage.inputs, ".ii");
}
const std::string& GuardedSource::PtxName(const Stage& cicc) {
  return *NameEndingIn(cicc.outputs, ".ptx");
}
const std::string& GuardedSource::StubName() const {
  return *NameEndingIn(stub_stage_->outputs, ".stub.c");
}

std::string GuardedSource::GuardedText(const Stage& stage) const {
  return texts_.at(TextName(stage)).Read();
}

Task<engine::StepResult> GuardedSource::Cicc(const Stage& stage,
                                             const std::set<kernels::KernelId>& wanted,
                                             const std::string& detail) const {
  engine::Step step =
      ToolStep(job_, plan_, stage,
               {{TextName(stage), job_.OnDisk(kernels::SelectKernels(GuardedText(stage), wanted))},
                {plan_.module_id_file, engine::Content::Of(module_id_)}},
               pruning_);
  step.work.detail += " " + detail;
  return job_.Program(std::move(step));
}

Strings GuardedSource::CiccArguments(const Stage& stage) const {
  const Strings argv = ToolStep(job_, plan_, stage, {}, pruning_).argv;
  return {argv.begin() + 1, argv.end()};
}

engine::Files GuardedSource::OutputsOf(const Stage& stage, const engine::StepResult& result) {
  engine::Files files;
  for (const std::string& name : stage.outputs)
    files[name] = result.outputs.at(LocalName(stage, name));
  return files;
}

engine::Files GuardedSource::HostTextWithoutInstances() const {
  return {{TextName(*host_stage_), job_.OnDisk(kernels::SelectKernels(GuardedText(*host_stage_),
                                                                      {kernels::kPlainKernels}))}};
}

std::string GuardedSource::WhyInseparable(std::string_view ptx) const {
  const std::string why = kernels::WhyKernelsShareState(ptx, GuardedText(*stub_stage_));
  return why.empty() ? kernels::WhyHostSharesState(ptx, GuardedText(*host_stage_)) : why;
}

void NoteCompiledWhole(const Job& job, const std::string& why) {
  log::Detail(fmt::format("{}: compiled whole, since {}", job.subject, why));
}

}  // namespace kiln::compile
