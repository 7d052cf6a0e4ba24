// nvcc runs its stages one after another and keeps none of their files. As nodes they run side by
// side, each is cached by its input, and the text that the front ends read can be pruned. For
// `nvcc -c k.cu -arch=sm_90` the plan (command/nvcc_plan.h) becomes:
//
//   preprocess -> prune -> cicc -+-> ptxas -> fatbinary --------+
//                   |            | the kernels' host stubs      +-> insert the fat binary -> k.o
//   preprocess -> prune -> cudafe++ -+-> preprocess -> compile -+
//
// Each further architecture adds an upper chain as far as ptxas. nvcc compiles the host code last,
// with the fat binary in it; here it is compiled with that section empty, so it overlaps ptxas.
//
// A source may also be taken apart by kernel, for parts.h or for on_demand/deferral.h. These put
// other files in the place of some stages' outputs.
//
// All but the first preprocesses belong to one attempt. If that fails on pruned text or trips a
// guard, safety/retries.h asks for another.
#include "compile/drivers/nvcc.h"

#include <algorithm>

#include "base/log.h"
#include "compile/drivers/embedded_fatbin.h"
#include "compile/drivers/host.h"
#include "compile/drivers/module_id.h"
#include "compile/drivers/nvcc_steps.h"
#include "compile/drivers/parts.h"
#include "compile/on_demand/deferral.h"
#include "compile/on_demand/runtime_link.h"
#include "compile/safety/guards.h"
#include "compile/safety/retries.h"
#include "kernels/partition.h"
#include "prune/host_bodies.h"

namespace kiln::compile {
namespace {

struct StageResult {
  int status = 0;
  std::string diagnostics;
  engine::Files files;  // By their names in the plan.
  bool pruned = false;  // Its input was, or came from text that was.
  std::set<std::string> dropped_bodies;
  std::string missing_kernel;
  HostCheck host_check;
};

// A stage that fails makes those after it skip.
Task<StageResult> Ended(StageResult result) {
  const bool ok = result.status == 0;
  return engine::Ready(std::move(result), ok);
}

// A fat binary that the host compile does not wait for.
struct LateFatbin {
  std::size_t stage;
  std::string file;
  std::string frame;
};

// What all attempts at one source share.
struct NvccSource {
  explicit NvccSource(Job& job)
      : plan(ParseNvccPlan(
            job.services.tools.Ask(
                DryRunCommand(job.request.argv[0], job.invocation.options, job.invocation.language),
                job.request),
            job.invocation.options, job.invocation.source)),
        host(HostCommandOf(job, plan, plan.stages.back())) {
    for (std::size_t index = 0; index < plan.stages.size(); ++index) {
      const Stage& stage = plan.stages[index];
      if (stage.tool == Stage::kPreprocess) preprocesses[index] = &PreprocessOf(job, stage);
      if (stage.tool != Stage::kFatbinary || stage.outputs.size() != 1 ||
          !stage.Feeds(plan.stages.back()))
        continue;
      if (auto frame = PredictFatbinFrame(job, plan, stage))
        late_fatbin = {index, stage.outputs[0], std::move(*frame)};
    }
  }

  Preprocess& PreprocessOf(Job& job, const Stage& stage) const {
    HostCommand command = HostCommandOf(job, plan, stage);
    return job.Make<Preprocess>(
        job,
        Preprocess::Plan{.tool = command.tool,
                         .options = std::move(command.options),
                         .language = command.language,
                         .source = job.invocation.source,
                         .pass = stage.arch.empty() ? prune::Pass::kHost : prune::Pass::kDevice,
                         .detail = stage.arch,
                         .is_for_pruning = PruningFor(job, host.options).has_value()});
  }

  const NvccPlan plan;
  const HostCommand host;
  std::map<std::size_t, Preprocess*> preprocesses;  // By stage.
  std::optional<LateFatbin> late_fatbin;
  bool around_cudafe = true;           // For the host bodies of a text that is pruned deeply.
  bool has_instances = false;          // Of kernel templates.
  std::optional<std::size_t> suspect;  // The stage that failed last.
};

class NvccAttempt {
 public:
  NvccAttempt(Job& job, NvccSource& source, Pruning pruning, bool whole)
      : job_(job),
        source_(source),
        plan_(source.plan),
        pruning_(pruning),
        stages_(plan_.stages.size()) {
    Stages texts;
    for (const auto& [index, preprocess] : source.preprocesses)
      texts.push_back(stages_[index] = TextNodes(index));
    substitutes_ = whole || texts.empty() ? engine::Ready(Substitutes()) : SubstituteNodes(texts);
    for (std::size_t index = 0; index < plan_.stages.size(); ++index) {
      if (!stages_[index])
        stages_[index] = index + 1 == stages_.size() ? ObjectNodes(index) : ToolNodes(index);
    }
  }

  // Whatever goes wrong with a source that was taken apart, the whole one has the last word.
  Task<Attempt> Nodes() {
    const Task<LateSection> section = engine::Then({substitutes_}, [this] {
      return substitutes_->section ? substitutes_->section : engine::Ready(LateSection());
    });
    engine::Needs needs(stages_.begin(), stages_.end());
    needs.push_back(section);
    return engine::Finally(needs, [this, section] {
      Attempt attempt = Gather();
      if (!section.ok() || !substitutes_->section || Fill(attempt, *section)) {
        return engine::Ready(std::move(attempt));
      }
      NoteCompiledWhole(job_, section->why_whole.empty() ? "it does not build when taken apart"
                                                         : section->why_whole);
      return job_.Make<NvccAttempt>(job_, source_, pruning_, true).Nodes();
    });
  }

 private:
  using Stages = std::vector<Task<StageResult>>;

  Task<Substitutes> SubstituteNodes(const Stages& texts) {
    const auto files = [texts] {
      engine::Files all;
      for (const Task<StageResult>& text : texts)
        all.insert(text->files.begin(), text->files.end());
      return all;
    };
    const engine::Needs all_texts(texts.begin(), texts.end());
    if (job_.services.options.kernels.on_demand) {
      return engine::Then(all_texts,
                          [this, files] { return DeferKernels(job_, plan_, files(), pruning_); });
    }
    // What --verify compares with is the whole source.
    if (!source_.late_fatbin || (job_.services.options.verify && !pruning_))
      return engine::Ready(Substitutes());
    return engine::Then({first_text_}, [this, all_texts, files] {
      const std::set<std::string> templates = kernels::HeavyTemplates(first_text_->content.Read());
      if (templates.empty()) return engine::Ready(Substitutes());
      return engine::Then(all_texts, [this, files, templates] {
        return SplitIntoParts(job_, plan_, files(), pruning_, templates);
      });
    });
  }

  bool Fill(Attempt& attempt, const LateSection& section) const {
    if (attempt.status != 0 || !section.why_whole.empty()) return false;
    std::optional<std::string> object =
        InsertFatbin(attempt.object.Read(), {.section = section.name, .data = section.data.Read()});
    if (!object) return false;
    attempt.object = job_.OnDisk(std::move(*object));
    attempt.diagnostics += section.diagnostics;
    return true;
  }

  // The stages whose files this one reads.
  Stages SuppliersOf(std::size_t index) const {
    const Stage& stage = plan_.stages[index];
    Stages suppliers;
    for (std::size_t earlier = 0; earlier < index; ++earlier) {
      const bool late = stage.tool == Stage::kHostCompile && source_.late_fatbin &&
                        source_.late_fatbin->stage == earlier;
      const Stage& other = plan_.stages[earlier];
      const bool names_module = other.tool == Stage::kPreprocess && other.arch.empty() &&
                                std::ranges::count(stage.inputs, plan_.module_id_file) != 0;
      // A stage that failed on pruned text has most likely met an error of the user's. The slow
      // stages after it wait to see.
      if (earlier == source_.suspect || names_module || (!late && other.Feeds(stage))) {
        suppliers.push_back(stages_[earlier]);
      }
    }
    return suppliers;
  }

  static StageResult InputsOf(const Stage& stage, const Stages& suppliers) {
    StageResult inputs;
    for (const Task<StageResult>& supplier : suppliers) {
      for (const std::string& name : stage.inputs) {
        if (supplier->files.contains(name)) inputs.files[name] = supplier->files.at(name);
      }
      inputs.pruned = inputs.pruned || supplier->pruned;
    }
    return inputs;
  }

  Task<StageResult> TextNodes(std::size_t index) {
    const Stage& stage = plan_.stages[index];
    Preprocess& preprocess = *source_.preprocesses.at(index);
    const Task<SourceText> text = preprocess.Text(
        pruning_, pruning_ && stage.arch.empty() ? first_text_ : Task<SourceText>(),
        source_.around_cudafe && stage.arch.empty() && pruning_ == prune::Depth::kDeep);
    if (index == 0) first_text_ = text;
    if (stage.arch.empty()) host_text_ = text;
    return engine::Finally({text}, [&stage, &preprocess, text] {
      StageResult result{.status = preprocess.program()->status,
                         .diagnostics = preprocess.Diagnostics()};
      if (!text.ok()) return engine::Ready(std::move(result), false);
      result.files[stage.outputs[0]] = text->content;
      result.pruned = text->pruned;
      if (stage.arch.empty()) result.dropped_bodies = text->dropped_bodies;
      return Ended(std::move(result));
    });
  }

  Task<StageResult> ToolNodes(std::size_t index) {
    const Stage& stage = plan_.stages[index];
    const Stages suppliers = SuppliersOf(index);
    const auto add_step = [this, &stage, suppliers] {
      StageResult inputs = InputsOf(stage, suppliers);
      const engine::Files& given = substitutes_->files;
      if (substitutes_->has_gpu_code ? stage.tool != Stage::kCudafe
                                     : !stage.outputs.empty() && given.contains(stage.outputs[0])) {
        StageResult result{.pruned = inputs.pruned};
        for (const std::string& name : stage.outputs) {
          if (given.contains(name)) result.files[name] = given.at(name);
        }
        return Ended(std::move(result));
      }
      for (auto& [name, content] : inputs.files)
        content = given.contains(name) ? given.at(name) : content;
      if (std::ranges::count(stage.inputs, plan_.module_id_file) != 0) {
        inputs.files[plan_.module_id_file] = engine::Content::Of(ModuleId(job_));
      }
      const Task<engine::StepResult> ran =
          job_.Program(ToolStep(job_, plan_, stage, inputs.files, pruning_));
      return engine::Finally({ran}, [&stage, ran, pruned = inputs.pruned] {
        StageResult result{
            .status = ran->status, .diagnostics = ran->out + ran->err, .pruned = pruned};
        for (const std::string& name : ran.ok() ? stage.outputs : Strings{}) {
          result.files[name] = ran->outputs.at(LocalName(stage, name));
        }
        return Ended(std::move(result));
      });
    };
    engine::Needs needs(suppliers.begin(), suppliers.end());
    needs.push_back(substitutes_);
    return engine::Then(needs, add_step, EstimateTool(job_, stage, pruning_));
  }

  Task<StageResult> ObjectNodes(std::size_t index) {
    const Stages suppliers = SuppliersOf(index);
    const auto compile_with = [this, suppliers](const engine::Files& fatbin) {
      StageResult inputs = InputsOf(plan_.stages.back(), suppliers);
      for (const auto& [name, content] : fatbin) inputs.files[name] = content;
      return HostCompileNodes(inputs);
    };
    engine::Estimate estimate = EstimateHostCompile(job_, pruning_);
    ++estimate.steps;
    const LateFatbin* late = source_.late_fatbin ? &*source_.late_fatbin : nullptr;
    Task<StageResult> object = engine::Then(
        {suppliers.begin(), suppliers.end()},
        [late, compile_with] {
          return compile_with(late == nullptr
                                  ? engine::Files()
                                  : engine::Files{{late->file, engine::Content::Of(late->frame)}});
        },
        estimate);
    if (late == nullptr) return object;

    const Task<StageResult> gpu_code = stages_[late->stage];
    return engine::Finally({object, gpu_code}, [this, late, compile_with, object, gpu_code] {
      if (!object.ok() || substitutes_->has_gpu_code) return object;
      if (!gpu_code.ok()) return engine::Ready(StageResult(), false);
      const engine::Content& whole = gpu_code->files.at(late->file);
      const std::string text = whole.Read();
      const auto fatbin = SplitEmbeddedFatbin(text);
      if (fatbin && fatbin->frame == late->frame) {
        if (auto filled = InsertFatbin(object->files.at(kObjectName).Read(), *fatbin)) {
          StageResult result = *object;
          result.files[kObjectName] = job_.OnDisk(std::move(*filled));
          return Ended(std::move(result));
        }
      }
      log::Detail(job_.subject + ": compiling the host code again, with its fat binary");
      return compile_with({{late->file, whole}});
    });
  }

  // The host compiler reads toolkit headers besides its generated inputs, so it too is split into
  // an open preprocess and a closed compile.
  Task<StageResult> HostCompileNodes(const StageResult& inputs) {
    const Stage& stage = plan_.stages.back();
    const HostCommand& host = source_.host;
    const auto& folder = job_.Make<TempDir>(job_.scratch.path());
    Preprocess::Plan plan{.tool = host.tool,
                          .options = host.options,
                          .language = host.language,
                          .source = job_.invocation.source,
                          .detail = "generated"};
    std::string missing_kernel;
    for (const auto& [name, content] : inputs.files) {
      std::string bytes = content.Read();
      if (name == stage.inputs[0]) {
        plan.source = LocalName(stage, name);
        plan.generated_in = folder.path();
        if (HasHostBodiesAside())
          bytes = prune::PutHostBodiesBack(bytes, host_text_->host_bodies.Read());
        std::optional<std::string> trapped =
            inputs.pruned ? TrapMissingKernels(bytes) : std::nullopt;
        if (trapped)
          bytes = std::move(*trapped);
        else if (inputs.pruned)
          missing_kernel = "this nvcc's kernel stubs cannot be checked";
      }
      if (name.ends_with(".stub.c"))
        source_.has_instances = Contains(bytes, "__wrapper__device_stub_");
      WriteFile(folder / LocalName(stage, name), bytes);
    }
    auto& preprocess = job_.Make<Preprocess>(job_, std::move(plan));
    const Task<SourceText> text = preprocess.Text(std::nullopt);
    const auto compile = [this, &host, text, pruned = inputs.pruned] {
      SourceText input = *text;
      input.pruned = input.pruned || pruned;
      return job_.Program(
          HostCompileStep(job_, host.tool, host.options, host.language, input, pruning_));
    };
    const Task<engine::StepResult> ran =
        engine::Then({text}, compile, EstimateHostCompile(job_, pruning_));
    return engine::Finally(
        {ran}, [this, &host, &preprocess, text, ran, missing_kernel, pruned = inputs.pruned] {
          if (!text.ok())
            return Ended({.status = preprocess.program()->status,
                          .diagnostics = preprocess.Diagnostics(),
                          .pruned = pruned});
          return Ended({ran->status,
                        preprocess.Diagnostics() + ran->err,
                        ran->outputs,
                        pruned,
                        {},
                        missing_kernel,
                        HostCheckOf(job_, host, text, pruning_)});
        });
  }

  bool HasHostBodiesAside() const { return host_text_ && host_text_->host_bodies.size() != 0; }

  Attempt Gather() {
    Attempt attempt{.diagnostics = plan_.warnings};
    if (substitutes_.ok()) attempt.diagnostics += substitutes_->diagnostics;
    bool text_is_ours = true;
    for (std::size_t index = 0; index < stages_.size(); ++index) {
      if (!stages_[index].has_value()) continue;
      const StageResult& result = *stages_[index];
      attempt.pruned = attempt.pruned || result.pruned;
      attempt.dropped_bodies.insert(result.dropped_bodies.begin(), result.dropped_bodies.end());
      if (attempt.status != 0) continue;  // nvcc stops at the first failure.
      attempt.diagnostics += result.diagnostics;
      attempt.status = result.status;
      if (result.status == 0) continue;
      attempt.failed_stage = KindOf(plan_.stages[index]);
      source_.suspect = index;
      // Nothing of ours has touched what the preprocessor reads.
      text_is_ours = plan_.stages[index].tool != Stage::kPreprocess;
    }
    attempt.pruned = attempt.pruned && text_is_ours;
    if (attempt.status != 0) return attempt;
    attempt.object = stages_.back()->files.at(kObjectName);
    attempt.host_check = stages_.back()->host_check;
    if (HasHostBodiesAside()) {
      attempt.through_cudafe = [this] {
        source_.around_cudafe = false;
        return job_.Make<NvccAttempt>(job_, source_, pruning_, false).Nodes();
      };
    }
    if (attempt.pruned) attempt.missing_kernel = CheckKernels(attempt.object.Read());
    return attempt;
  }

  std::string CheckKernels(const std::string& object) const {
    std::string stub;
    Strings ptx;
    for (const Task<StageResult>& stage : stages_) {
      if (!stage->missing_kernel.empty()) return stage->missing_kernel;
      for (const auto& [name, content] : stage->files) {
        if (name.ends_with(".ptx")) ptx.push_back(content.Read());
        if (name.ends_with(".stub.c")) stub = content.Read();
      }
    }
    return FindMissingKernel(object, stub, {ptx.begin(), ptx.end()});
  }

  Job& job_;
  NvccSource& source_;
  const NvccPlan& plan_;
  const Pruning pruning_;
  Task<SourceText> first_text_;  // Of the device half that writes the host stub.
  Task<SourceText> host_text_;
  Stages stages_;  // As in the plan.
  Task<Substitutes> substitutes_;
};

}  // namespace

Task<Built> CompileCuda(Job& job) {
  auto& source = job.Make<NvccSource>(job);
  // A C or C++ source has no other stage.
  if (source.plan.stages.back().on_source) return CompileWithHost(job, source.host);
  const MakeAttempt attempt = [&job, &source](Pruning pruning) {
    return job.Make<NvccAttempt>(job, source, pruning, false).Nodes();
  };
  const Task<Result> result =
      RetryUntilSafe(job, attempt(PruningFor(job, source.host.options)), attempt);
  const Task<Built> built = engine::Then({result}, [&job, &source, result] {
    // Listing the instances costs about as much as cudafe++.
    const double on_kernels =
        job.SecondsRun("cicc") + job.SecondsRun("ptxas") - job.SecondsRun("cudafe++");
    if (!job.services.options.kernels.on_demand)
      job.services.advice.Add(job.SecondsRun(), source.has_instances ? on_kernels : 0);
    return Built(*result);
  });
  return WithRuntime(job, source.host.tool, source.host.options, built);
}

}  // namespace kiln::compile
