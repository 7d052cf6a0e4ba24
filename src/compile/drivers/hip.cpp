// `hipcc -###` lists Clang's jobs, one on a line:
//
//   "clang" "-cc1" "-fcuda-is-device" "-target-cpu" "gfx90a" ... "-o" "/tmp/a.o" "-x" "hip" "k.cu"
//   "lld" ... "-o" "/tmp/a.out" "/tmp/a.o"                       (both again for each target)
//   "clang-offload-bundler" ... "-input=/tmp/a.out" "-output=/tmp/k.hipfb"
//   "clang" "-cc1" ... "-fcuda-include-gpubinary" "/tmp/k.hipfb" "-o" "k.o" "-x" "hip" "k.cu"
//
// Each becomes a closed step, with fixed names for the temporary files and preprocessed text in
// place of the source. A target's steps do not mention the others, so adding one repeats none.
#include "compile/drivers/hip.h"

#include <algorithm>

#include "compile/command/unsupported.h"
#include "compile/drivers/module_id.h"
#include "compile/text/preprocess.h"

namespace kiln::compile {
namespace {

constexpr const char* kHipText = "source.hipi";
constexpr std::string_view kOffloadArch = "--offload-arch=";

struct HipStage {
  std::string kind;    // "compile", "lld" or "bundle".
  std::string target;  // As --offload-arch names it; empty for the bundler and the host.
  Strings argv;
  std::vector<fs::path> tool;
  std::vector<std::size_t> after;  // The stages whose outputs it reads.
  std::string output;
};

class HipPlanner {
 public:
  explicit HipPlanner(Job& job) : job_(job) {
    for (const Argument& option : job.invocation.options) {
      if (option.name.starts_with(kOffloadArch)) {
        targets_.push_back(option.name.substr(kOffloadArch.size()));
      } else {
        options_.push_back(option);
      }
    }
    if (targets_.empty()) throw Unsupported("it leaves the choice of GPU targets to hipcc");
  }

  const Arguments& options() const { return options_; }  // Without the targets.
  const Strings& targets() const { return targets_; }

  std::vector<HipStage> Plan() {
    const Invocation& invocation = job_.invocation;
    // Clang would derive the id from the source's path and the whole command line.
    Strings argv = {job_.request.argv[0],
                    "-cuid=" + PlaceOfModule(job_.request, invocation, job_.map)};
    for (const Argument& option : invocation.options) option.AppendTo(argv);
    argv.insert(argv.end(), {"-###", "-c", "-x", "hip", invocation.source, "-o", "out.o"});
    for (const std::string& line : SplitLines(job_.services.tools.Ask(argv, job_.request))) {
      if (line.starts_with(" \"")) AddStage(ShellSplit(line));
    }
    if (stages_.size() != 2 * targets_.size() + 2 || stages_.back().kind != "compile") {
      throw Unsupported("hipcc has other stages than those we know");
    }
    return stages_;
  }

 private:
  std::string TargetOf(const Strings& words) const {
    const auto cpu = std::ranges::find(words, "-target-cpu");
    if (std::ranges::count(words, "-fcuda-is-device") == 0 || words.end() - cpu < 2) return "";
    const auto matches = [&](const std::string& target) { return Split(target, ':')[0] == cpu[1]; };
    if (std::ranges::count_if(targets_, matches) != 1) {
      throw Unsupported("it does not name " + cpu[1] + " exactly once");
    }
    return *std::ranges::find_if(targets_, matches);
  }

  static std::string KindOfHipStage(const Strings& words) {
    const std::string program = fs::path(words.at(0)).filename();
    if (words.size() > 4 && words[1] == "-cc1") return "compile";
    if (Contains(program, "lld")) return "lld";
    if (program.starts_with("clang-offload-bundler")) return "bundle";
    throw Unsupported("hipcc runs " + program);
  }

  // The text is preprocessed, and the folder it was done in must not matter.
  static Strings ForPreprocessedText(const Strings& words) {
    Strings kept;
    for (std::size_t i = 0; i + 3 < words.size(); ++i) {
      const Argument word{words[i]};
      if (word.Is({"-D", "-U", "-I", "-include", "-imacros", "-isystem", "-iquote", "-idirafter",
                   "-internal-isystem", "-internal-externc-isystem"})) {
        ++i;
      } else if (word.StartsWith({"-fdebug-compilation-dir=", "-fcoverage-compilation-dir="})) {
        kept.push_back(Split(word.name, '=')[0] + "=/");
      } else {
        kept.push_back(word.name);
      }
    }
    if (words[words.size() - 3] != "-x") throw Unsupported("hipcc does not name its source last");
    kept.insert(kept.end(), {"-x", "hip-cpp-output", kHipText});
    return kept;
  }

  void AddStage(const Strings& words) {
    HipStage stage{.kind = KindOfHipStage(words), .target = TargetOf(words), .tool = {words[0]}};
    const Strings kept = stage.kind == "compile" ? ForPreprocessedText(words) : words;
    std::size_t output_at = 0;
    for (std::size_t i = 1; i < kept.size(); ++i) {
      const auto [option, file] = SplitAtEquals(kept[i]);
      const auto made = made_by_.find(file);
      if (kept[i - 1] == "-o" || option == "-output=") output_at = stage.argv.size();
      if (kept[i - 1] == "-mlink-builtin-bitcode") stage.tool.emplace_back(kept[i]);
      if (made != made_by_.end()) stage.after.push_back(made->second);
      stage.argv.push_back(made == made_by_.end() ? kept[i]
                                                  : option + stages_[made->second].output);
    }
    if (output_at == 0) throw Unsupported("a stage of hipcc names no output");
    if (stage.kind == "lld" && !stage.after.empty()) stage.target = stages_[stage.after[0]].target;
    stage.output = stage.kind + "-" + ReplaceAll(stage.target, ":", "_") + ".o";
    const auto [option, file] = SplitAtEquals(stage.argv[output_at]);
    made_by_[file] = stages_.size();
    stage.argv[output_at] = option + stage.output;
    stages_.push_back(std::move(stage));
  }

  static std::pair<std::string, std::string> SplitAtEquals(const std::string& word) {
    const std::size_t value = word.starts_with('-') ? word.find('=') + 1 : 0;
    return {word.substr(0, value), word.substr(value)};
  }

  Job& job_;
  Arguments options_;
  Strings targets_;
  std::vector<HipStage> stages_;
  std::map<std::string, std::size_t> made_by_;  // By the name that Clang gave the file.
};

struct HipNodes {
  Preprocess* preprocess = nullptr;  // For a stage that reads the source.
  Task<engine::StepResult> program;
};

Preprocess& PreprocessFor(Job& job, const HipPlanner& planner, const HipStage& stage) {
  Arguments options = planner.options();
  options.push_back({stage.target.empty() ? "--cuda-host-only" : "--cuda-device-only"});
  for (const std::string& target :
       stage.target.empty() ? planner.targets() : Strings{stage.target}) {
    options.push_back({std::string(kOffloadArch) + target});
  }
  const auto& hipcc = job.Make<HostTool>(HostTool{.driver = job.request.argv[0], .is_clang = true});
  return job.Make<Preprocess>(job, Preprocess::Plan{.tool = hipcc,
                                                    .options = options,
                                                    .language = "hip",
                                                    .source = job.invocation.source,
                                                    .detail = stage.target});
}

HipNodes NodesOfHipStage(Job& job, const HipPlanner& planner, const HipStage& stage,
                         const std::vector<HipNodes>& earlier) {
  HipNodes nodes;
  std::vector<Task<engine::StepResult>> inputs;
  for (const std::size_t index : stage.after) inputs.push_back(earlier[index].program);
  engine::Needs needs(inputs.begin(), inputs.end());
  Task<SourceText> text;
  if (stage.kind == "compile") {
    nodes.preprocess = &PreprocessFor(job, planner, stage);
    text = nodes.preprocess->Text(std::nullopt);
    needs.push_back(text);
  }
  const auto add_step = [&job, stage, inputs, text] {
    engine::Step step = job.ClosedStep(job.WorkOf(stage.kind, stage.target), stage.tool);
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
    return job.Program(std::move(step));
  };
  nodes.program =
      engine::Then(needs, add_step, job.EstimateOf(stage.kind, stage.target, text ? 5 : 0.2));
  return nodes;
}

}  // namespace

Task<Built> CompileHip(Job& job) {
  for (const auto& [name, value] : job.request.env) {
    if (name.starts_with("HIPCC_")) throw Unsupported(name + " is set");
  }
  HipPlanner planner(job);
  const std::vector<HipStage> stages = planner.Plan();
  std::vector<HipNodes> nodes;
  engine::Needs programs;
  for (const HipStage& stage : stages) {
    nodes.push_back(NodesOfHipStage(job, planner, stage, nodes));
    programs.push_back(nodes.back().program);
  }
  return engine::Finally(programs, [&job, nodes, object = stages.back().output] {
    Result result;
    for (const HipNodes& stage : nodes) {
      if (!stage.program.ok()) return RunForDiagnostics(job);
      if (stage.preprocess != nullptr) result.diagnostics += stage.preprocess->Diagnostics();
      result.diagnostics += stage.program->err;
    }
    result.output = nodes.back().program->outputs.at(object).Read();
    return engine::Ready<Built>(std::move(result));
  });
}

}  // namespace kiln::compile
