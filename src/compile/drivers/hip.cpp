// hipcc's stages (command/hip_plan.h) as closed steps. Clang parses the whole source once for each
// target and once for the host, so each of those texts is pruned:
//
//   preprocess -> prune -> compile -> lld -> bundle -+      (the first four for each target)
//   preprocess -> prune -----------------------------+-> compile -> k.o
//
// All are pruned as host code is. Unlike cicc, Clang needs the host's functions for the GPU too: it
// exports a static device variable only if it sees host code that uses it.
//
// If an attempt fails on pruned text or trips a guard, safety/retries.h asks for another.
#include "compile/drivers/hip.h"

#include <algorithm>

#include "compile/command/hip_plan.h"
#include "compile/command/unsupported.h"
#include "compile/drivers/module_id.h"
#include "compile/safety/guards.h"
#include "compile/safety/host_check.h"
#include "compile/safety/retries.h"

namespace kiln::compile {
namespace {

constexpr std::string_view kOffloadArch = "--offload-arch=";

class HipSource {
 public:
  explicit HipSource(Job& job)
      : job_(job), hipcc_{.driver = job.request.argv[0], .is_clang = true} {
    for (const Argument& option : job.invocation.options) {
      if (option.name.starts_with(kOffloadArch)) {
        targets_.push_back(option.name.substr(kOffloadArch.size()));
      } else {
        options_.push_back(option);
      }
    }
    if (targets_.empty()) throw Unsupported("it leaves the choice of GPU targets to hipcc");
    stages_ = Plan({});
    for (const HipStage& stage : stages_)
      preprocesses_.push_back(stage.kind == "compile" ? &PreprocessFor(stage) : nullptr);
  }

  Task<Attempt> Nodes(Pruning pruning) {
    std::vector<StageNodes> nodes;
    engine::Needs programs;
    for (std::size_t index = 0; index < stages_.size(); ++index) {
      const Task<SourceText> text = preprocesses_[index] == nullptr
                                        ? Task<SourceText>()
                                        : preprocesses_[index]->Text(pruning);
      nodes.push_back({text, Run(stages_[index], text, nodes, pruning)});
      programs.push_back(nodes.back().program);
    }
    return engine::Finally(programs, [this, nodes, pruning] { return Gather(nodes, pruning); });
  }

  bool failed_unpruned() const { return failed_unpruned_; }

 private:
  struct StageNodes {
    Task<SourceText> text;  // For a stage that reads the source.
    Task<engine::StepResult> program;
  };

  std::vector<HipStage> Plan(const Strings& further_options) const {
    const Invocation& invocation = job_.invocation;
    // Clang would derive the id from the source's path and the whole command line.
    Strings argv = {hipcc_.driver, "-cuid=" + PlaceOfModule(job_.request, invocation, job_.map)};
    for (const Argument& option : invocation.options) option.AppendTo(argv);
    argv.insert(argv.end(), further_options.begin(), further_options.end());
    argv.insert(argv.end(), {"-###", "-c", "-x", "hip", invocation.source, "-o", "out.o"});
    return ParseHipPlan(job_.services.tools.Ask(argv, job_.request), targets_);
  }

  Preprocess& PreprocessFor(const HipStage& stage) const {
    const bool for_host = stage.target.empty();
    Arguments options = options_;
    options.push_back({for_host ? "--cuda-host-only" : "--cuda-device-only"});
    for (const std::string& target : for_host ? targets_ : Strings{stage.target})
      options.push_back({std::string(kOffloadArch) + target});
    return job_.Make<Preprocess>(job_, Preprocess::Plan{.tool = hipcc_,
                                                        .options = options,
                                                        .language = "hip",
                                                        .source = job_.invocation.source,
                                                        .detail = stage.target});
  }

  Task<engine::StepResult> Run(const HipStage& stage, const Task<SourceText>& text,
                               const std::vector<StageNodes>& earlier, Pruning pruning) {
    std::vector<Task<engine::StepResult>> inputs;
    for (const std::size_t index : stage.after) inputs.push_back(earlier[index].program);
    engine::Needs needs(inputs.begin(), inputs.end());
    if (text) needs.push_back(text);
    const std::string detail(Trim(stage.target + (text && !pruning ? " unpruned" : "")));
    const auto add_step = [this, stage, inputs, text, detail] {
      engine::Step step = job_.ClosedStep(job_.WorkOf(stage.kind, detail), stage.tool);
      step.argv.insert(step.argv.end(), stage.argv.begin(), stage.argv.end());
      step.outputs = {stage.output};
      for (const auto& input : inputs)
        step.inputs.insert(input->outputs.begin(), input->outputs.end());
      if (text) {
        step.inputs[kHipText] = text->content;
        step.work.input_bytes = text->content.size();
        step.work.guessed_seconds = 0.1 + 2e-6 * static_cast<double>(step.work.input_bytes);
        step.work.guessed_memory_bytes = (128 << 20) + 100 * step.work.input_bytes;
      }
      return job_.Program(std::move(step));
    };
    return engine::Then(needs, add_step, job_.EstimateOf(stage.kind, detail, text ? 5 : 0.2));
  }

  Attempt Gather(const std::vector<StageNodes>& nodes, Pruning pruning) {
    Attempt attempt;
    Strings code_objects;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      const auto& [text, program] = nodes[index];
      attempt.pruned = attempt.pruned || (text && text.ok() && text->pruned);
      if (!program.ok()) {
        attempt.status = 1;
        attempt.failed_stage = stages_[index].kind == "lld" ? "lld" : "Clang";
        attempt.diagnostics = program.has_value() ? program->err : "";
        attempt.pruned = attempt.pruned && program.has_value();
        failed_unpruned_ = !attempt.pruned;
        return attempt;
      }
      if (text) attempt.diagnostics += preprocesses_[index]->Diagnostics();
      attempt.diagnostics += program->err;
      attempt.object = program->outputs.at(stages_[index].output);
      if (stages_[index].kind == "lld") {
        attempt.code_objects[stages_[index].target] = attempt.object;
        code_objects.push_back(attempt.object.Read());
      }
    }
    attempt.dropped_bodies = nodes.back().text->dropped_bodies;
    if (attempt.pruned)
      attempt.missing_kernel = FindMissingOnGpu(attempt.object.Read(), code_objects);
    attempt.host_check = [this, nodes, pruning] {
      HipStage stage = Plan(HostCheckFlags(true)).back();
      stage.kind = "verify";
      return Run(stage, nodes.back().text, nodes, pruning);
    };
    return attempt;
  }

  Job& job_;
  const HostTool hipcc_;
  Arguments options_;  // Without the targets.
  Strings targets_;
  std::vector<HipStage> stages_;
  std::vector<Preprocess*> preprocesses_;  // By stage; null for one that reads no source.
  bool failed_unpruned_ = false;
};

}  // namespace

Task<Built> CompileHip(Job& job) {
  for (const auto& [name, value] : job.request.env) {
    if (name.starts_with("HIPCC_")) throw Unsupported(name + " is set");
  }
  auto& source = job.Make<HipSource>(job);
  const MakeAttempt attempt = [&source](Pruning pruning) { return source.Nodes(pruning); };
  const Task<Result> result = RetryUntilSafe(job, attempt(PruningFor(job, {})), attempt);
  return engine::Then({result}, [&job, &source, result] {
    return source.failed_unpruned() ? RunForDiagnostics(job) : engine::Ready<Built>(*result);
  });
}

}  // namespace kiln::compile
