#include "compile/drivers/nvcc.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <future>
#include <numeric>

#include "base/log.h"
#include "compile/drivers/embedded_fatbin.h"
#include "compile/drivers/host.h"
#include "compile/drivers/nvcc_steps.h"
#include "compile/safety/attempt.h"
#include "compile/safety/guards.h"

namespace kiln::compile {
namespace {

struct StageResult {
  int status = 0;
  bool skipped = false;  // A stage that it needs failed.
  std::string diagnostics;
  engine::Files files;
  bool pruned = false;
  std::set<std::string> dropped_bodies;
  Strings device_variables;
  std::string missing_kernel;
};

class CudaBuild {
 public:
  explicit CudaBuild(Job& job)
      : job_(job),
        plan_(ParseNvccPlan(
            job.services.tools.Ask(
                DryRunCommand(job.request.argv[0], job.invocation.options, job.invocation.language),
                job.request),
            job.invocation.options, job.invocation.source)),
        host_(HostCommandOf(job, plan_, plan_.stages.back())),
        preprocesses_(plan_.stages.size()) {
    for (const Stage& stage : plan_.stages) seconds_.push_back(PredictSeconds(job, stage));
    const auto stage = std::ranges::find(plan_.stages, Stage::kFatbinary, &Stage::tool);
    if (stage == plan_.stages.end() || stage->outputs.size() != 1 ||
        !stage->Feeds(plan_.stages.back())) {
      return;
    }
    if (auto frame = PredictFatbinFrame(job, plan_, *stage)) {
      late_fatbin_ = {static_cast<std::size_t>(stage - plan_.stages.begin()), stage->outputs[0],
                      std::move(*frame)};
    }
  }

  Pruning FirstPruning() const { return PruningFor(job_, host_.options); }

  Attempt Run(Pruning pruning) {
    const std::size_t count = plan_.stages.size();
    job_.Announce(static_cast<int>(count) + 1,
                  std::accumulate(seconds_.begin(), seconds_.end(), 0.0));
    std::vector<std::shared_future<StageResult>> results;
    results.reserve(count);
    for (std::size_t index = 0; index < count; ++index) {
      results.push_back(std::async(std::launch::async, [this, index, pruning, earlier = results] {
        return RunWhenReady(index, pruning, earlier);
      }));
    }
    for (const auto& result : results) result.wait();

    Attempt attempt{.diagnostics = plan_.warnings};
    for (std::size_t index = 0; index < count; ++index) {
      const StageResult& result = results[index].get();
      attempt.pruned = attempt.pruned || result.pruned;
      attempt.dropped_bodies.insert(result.dropped_bodies.begin(), result.dropped_bodies.end());
      if (attempt.status != 0 || result.skipped) continue;  // nvcc stops at the first failure.
      attempt.diagnostics += result.diagnostics;
      attempt.status = result.status;
      if (result.status == 0) continue;
      attempt.failed_stage = KindOf(plan_.stages[index]);
      suspect_ = index;
    }
    if (attempt.status != 0) {
      // Nothing of ours has touched what the preprocessor reads.
      attempt.pruned = attempt.pruned && plan_.stages[*suspect_].tool != Stage::kPreprocess;
      return attempt;
    }
    attempt.object = *results.back().get().files.at(kObjectName).bytes;
    if (attempt.pruned) attempt.missing_kernel = CheckKernels(attempt.object, results);
    return attempt;
  }

 private:
  using Results = std::vector<std::shared_future<StageResult>>;

  // A fat binary that the host compile does not wait for.
  struct LateFatbin {
    std::size_t stage;
    std::string file;
    std::string frame;
  };

  bool WaitsFor(const Stage& stage, std::size_t earlier) const {
    const bool late =
        late_fatbin_ && late_fatbin_->stage == earlier && stage.tool == Stage::kHostCompile;
    return !late && plan_.stages[earlier].Feeds(stage);
  }

  // The longest chain of stages that waits for this one.
  double SecondsAfter(std::size_t index) const {
    double longest = 0;
    for (std::size_t later = index + 1; later < plan_.stages.size(); ++later) {
      if (!WaitsFor(plan_.stages[later], index)) continue;
      longest = std::max(longest, seconds_[later] + SecondsAfter(later));
    }
    return longest;
  }

  StageResult RunWhenReady(std::size_t index, Pruning pruning, const Results& earlier) {
    const Stage& stage = plan_.stages[index];
    engine::Files inputs;
    bool pruned = false;
    for (std::size_t other = 0; other < index; ++other) {
      // A stage that failed on pruned text has most likely met an error of the user's. The slow
      // stages after it wait to see.
      const bool awaited = other == suspect_ && stage.tool != Stage::kPreprocess;
      if (!awaited && !WaitsFor(stage, other)) continue;
      const StageResult& result = earlier[other].get();
      if (result.status != 0 || result.skipped) return {.skipped = true};
      for (const std::string& name : stage.inputs) {
        if (result.files.contains(name)) inputs[name] = result.files.at(name);
      }
      pruned = pruned || result.pruned;
    }
    StageResult result = stage.tool == Stage::kPreprocess ? RunPreprocess(index, pruning, earlier)
                         : stage.tool == Stage::kHostCompile
                             ? MakeObject(inputs, pruning, pruned, earlier)
                             : RunTool(index, inputs, pruned);
    result.pruned = result.pruned || pruned;
    return result;
  }

  StageResult RunPreprocess(std::size_t index, Pruning pruning, const Results& earlier) {
    const Stage& stage = plan_.stages[index];
    const HostCommand command = HostCommandOf(job_, plan_, stage);
    std::unique_ptr<Preprocess>& preprocess = preprocesses_[index];
    if (!preprocess) {
      preprocess = std::make_unique<Preprocess>(
          job_,
          Preprocess::Plan{.tool = command.tool,
                           .options = command.options,
                           .language = command.language,
                           .source = job_.invocation.source,
                           .pass = stage.arch.empty() ? prune::Pass::kHost : prune::Pass::kDevice,
                           .detail = stage.arch,
                           .seconds_after = SecondsAfter(index)});
    }
    StageResult result{.status = preprocess->status(), .diagnostics = preprocess->diagnostics()};
    if (result.status != 0) return result;
    // The host half registers the variables of the device half that writes its stub.
    const bool waits = pruning && stage.arch.empty() && index > 0;
    SourceText text =
        preprocess->Text(pruning, waits ? earlier[0].get().device_variables : Strings{});
    result.device_variables = std::move(text.device_variables);
    result.files[stage.outputs[0]] = text.content;
    result.pruned = text.pruned;
    if (stage.arch.empty()) result.dropped_bodies = std::move(text.dropped_bodies);
    return result;
  }

  StageResult RunTool(std::size_t index, engine::Files inputs, bool pruned) {
    const Stage& stage = plan_.stages[index];
    if (std::ranges::count(stage.inputs, plan_.module_id_file) != 0) {
      inputs[plan_.module_id_file] =
          engine::Content::Of(ModuleId(job_.request, job_.invocation, job_.map));
    }
    engine::Step step = ToolStep(job_, plan_, stage, inputs, pruned);
    step.work.seconds_after = SecondsAfter(index);
    const engine::StepResult ran = job_.Run(step);
    StageResult result{.status = ran.status, .diagnostics = ran.out + ran.err};
    for (const std::string& name : ran.ok() ? stage.outputs : Strings{}) {
      result.files[name] = ran.outputs.at(LocalName(stage, name));
    }
    return result;
  }

  StageResult MakeObject(engine::Files inputs, Pruning pruning, bool pruned,
                         const Results& earlier) {
    if (!late_fatbin_) return RunHostCompile(inputs, pruning, pruned);
    inputs[late_fatbin_->file] = engine::Content::Of(late_fatbin_->frame);
    StageResult result = RunHostCompile(inputs, pruning, pruned);
    const StageResult& gpu_code = earlier[late_fatbin_->stage].get();
    if (gpu_code.status != 0 || gpu_code.skipped) return {.skipped = true};
    if (result.status != 0) return result;

    const engine::Content& whole = gpu_code.files.at(late_fatbin_->file);
    const auto fatbin = SplitEmbeddedFatbin(*whole.bytes);
    if (fatbin && fatbin->frame == late_fatbin_->frame) {
      if (auto object = InsertFatbin(*result.files.at(kObjectName).bytes, *fatbin)) {
        result.files[kObjectName] = engine::Content::Of(std::move(*object));
        return result;
      }
    }
    log::Detail(job_.subject + ": compiling the host code again, with its fat binary");
    inputs[late_fatbin_->file] = whole;
    return RunHostCompile(inputs, pruning, pruned);
  }

  // The host compiler reads toolkit headers besides its generated inputs, so it too is split into
  // an open preprocess and a closed compile. A C or C++ source has only this stage.
  StageResult RunHostCompile(const engine::Files& inputs, Pruning pruning, bool pruned) {
    const Stage& stage = plan_.stages.back();
    const TempDir folder(job_.scratch.path());
    Preprocess::Plan plan{.tool = host_.tool,
                          .options = host_.options,
                          .language = host_.language,
                          .source = job_.invocation.source,
                          .detail = "generated",
                          .seconds_after = seconds_.back()};
    StageResult result;
    for (const auto& [name, content] : inputs) {
      plan.seconds_after = std::max(plan.seconds_after, GuessCompileSeconds(content.bytes->size()));
      std::optional<std::string> trapped;
      if (name == stage.inputs[0]) {
        plan.source = LocalName(stage, name);
        plan.generated_in = folder.path();
        if (pruned) trapped = TrapMissingKernels(*content.bytes);
        if (pruned && !trapped)
          result.missing_kernel = "this nvcc's kernel stubs cannot be checked";
      }
      WriteFile(folder / LocalName(stage, name), trapped ? *trapped : *content.bytes);
    }
    Preprocess preprocess(job_, plan);
    result.status = preprocess.status();
    result.diagnostics = preprocess.diagnostics();
    if (result.status != 0) return result;
    SourceText text = preprocess.Text(stage.on_source ? pruning : std::nullopt);
    result.pruned = text.pruned = text.pruned || pruned;
    const engine::StepResult ran =
        job_.Run(HostCompileStep(job_, host_.tool, host_.options, host_.language, text));
    result.status = ran.status;
    result.diagnostics += ran.err;
    result.files = ran.outputs;
    result.dropped_bodies = std::move(text.dropped_bodies);
    return result;
  }

  std::string CheckKernels(const std::string& object, const Results& results) const {
    std::string_view stub;
    std::vector<std::string_view> ptx;
    for (const auto& result : results) {
      if (!result.get().missing_kernel.empty()) return result.get().missing_kernel;
      for (const auto& [name, content] : result.get().files) {
        if (name.ends_with(".ptx")) ptx.emplace_back(*content.bytes);
        if (name.ends_with(".stub.c")) stub = *content.bytes;
      }
    }
    return FindMissingKernel(object, stub, ptx);
  }

  Job& job_;
  const NvccPlan plan_;
  const HostCommand host_;
  std::vector<double> seconds_;                            // Predicted, by stage.
  std::vector<std::unique_ptr<Preprocess>> preprocesses_;  // Shared by all attempts.
  std::optional<LateFatbin> late_fatbin_;
  std::optional<std::size_t> suspect_;  // The stage that failed last.
};

}  // namespace

std::string ModuleId(const Request& request, const Invocation& invocation, const PathMap& map) {
  Hasher hasher;
  hasher.Add(map.Map(Absolute(invocation.source, request.cwd).native()));
  const std::string object = map.Map(Absolute(invocation.output, request.cwd).native());
  if (object.starts_with(PathMap::kPrefix)) {
    // setuptools repeats an absolute source path under a folder named for the Python version.
    for (const std::string& part : Split(map.MapText(object), '/')) {
      if (!part.starts_with("temp.")) hasher.Add(part);
    }
  } else {
    hasher.Add(fs::path(object).filename().native());
    for (const Argument& option : invocation.options) {
      if (option.name == "-D") hasher.Add(option.value);
    }
  }
  const std::string hash = hasher.Finish().Hex();
  std::string name = fs::path(invocation.source).filename();
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return fmt::format("_{}_{}_{}_{}", hash.substr(0, 8), name.size(), name, hash.substr(8, 8));
}

Result CompileCuda(Job& job) {
  CudaBuild build(job);
  return Settle(job, build.Run(build.FirstPruning()),
                [&](Pruning pruning) { return build.Run(pruning); });
}

}  // namespace kiln::compile
