#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "compile/command/nvcc_plan.h"
#include "compile/text/preprocess.h"
#include "kernels/guard.h"

namespace kiln::compile {

// The content of a section that the host compile leaves empty.
struct LateSection {
  std::string name;
  engine::Content data;
  std::string diagnostics;
  std::string why_whole;  // If it could not be made.
};

// What takes the place of some of nvcc's files when a source is taken apart.
struct Substitutes {
  engine::Files files;  // By their names in the plan. A stage whose outputs are here does not run.
  std::string diagnostics;
  bool has_gpu_code = false;  // It is in `section`, so no stage runs for it.
  Task<LateSection> section;
};

// For -v.
void NoteCompiledWhole(const Job& job, const std::string& why);

// The preprocessed texts of a CUDA source with their kernels guarded (kernels/guard.h), and runs of
// cicc that compile some of those. It must outlive its nodes.
class GuardedSource {
 public:
  static constexpr const char* kStub = "source.cudafe1.stub.c";

  // `texts` are the outputs of the plan's preprocesses.
  GuardedSource(Job& job, const NvccPlan& plan, engine::Files texts, Pruning pruning);

  // Comes first. Guards the texts, has cicc compile `wanted` and list the other instances, and goes
  // on with `next`. A source that allows neither is left whole.
  Task<Substitutes> List(std::set<kernels::KernelId> wanted,
                         std::function<Task<Substitutes>()> next);
  const Task<engine::StepResult>& listing() const { return listing_; }
  Task<Substitutes> LeaveWhole(const std::string& why) const;

  const std::vector<const Stage*>& cicc_stages() const { return cicc_stages_; }
  const Stage& stub_stage() const { return *stub_stage_; }  // The one that writes the host's stub.
  const std::string& module_id() const { return module_id_; }
  // The plan's names for a stage's files.
  static const std::string& PtxName(const Stage& cicc);
  const std::string& StubName() const;

  // Its outputs are kernels::kUnitPtx and, for the stub's stage, kStub.
  Task<engine::StepResult> Cicc(const Stage& stage, const std::set<kernels::KernelId>& wanted,
                                const std::string& detail) const;
  Strings CiccArguments(const Stage& stage) const;
  static engine::Files OutputsOf(const Stage& stage, const engine::StepResult& result);

  std::string GuardedText(const Stage& stage) const;
  // For cudafe++, which would instantiate the kernels' bodies for nothing. By its name in the plan.
  engine::Files HostTextWithoutInstances() const;
  // From the PTX of the stub's stage: see kernels/shared_state.h.
  std::string WhyInseparable(std::string_view ptx) const;

 private:
  const std::string& TextName(const Stage& stage) const;
  std::string WhyPlanIsUnfit() const;
  Task<std::string> Guard();  // Its value is why the source cannot be taken apart, or "".

  Job& job_;
  const NvccPlan& plan_;
  engine::Files texts_;
  const Pruning pruning_;
  const std::string module_id_;
  std::vector<const Stage*> cicc_stages_;
  const Stage* stub_stage_ = nullptr;
  const Stage* host_stage_ = nullptr;  // cudafe++
  Task<engine::StepResult> listing_;
};

}  // namespace kiln::compile
