#include "compile/drivers/nvcc_steps.h"

#include <algorithm>

#include "compile/command/understood.h"
#include "compile/command/unsupported.h"
#include "compile/drivers/embedded_fatbin.h"

namespace kiln::compile {
namespace {

// Guesses for a stage without history, by Stage::Tool.
struct StageCost {
  const char* kind;
  double seconds;  // Before its input is known.
  double seconds_per_megabyte;
  std::uint64_t memory_per_byte;
};

constexpr StageCost kStageCosts[] = {
    {"preprocess", 1.5, 0, 0}, {"cudafe++", 3, 1.5, 150},   {"cicc", 5, 2, 150},
    {"ptxas", 2, 2, 60},       {"fatbinary", 0.1, 0.05, 8}, {"compile", 4, 0, 0},
};

fs::path ProgramOf(const NvccPlan& plan, const Stage& stage) {
  const std::optional<fs::path> program = FindProgram(stage.argv[0], plan.env);
  if (!program) throw Unsupported(stage.argv[0] + ", which nvcc would run, was not found");
  return *program;
}

std::vector<fs::path> FilesOfTool(const NvccPlan& plan, const Stage& stage) {
  std::vector<fs::path> files = {ProgramOf(plan, stage)};
  if (stage.tool != Stage::kCicc) return files;
  const fs::path libdevice = Lookup(plan.env, "NVVMIR_LIBRARY_DIR");
  for (const fs::path& file : ListFiles(libdevice)) files.push_back(libdevice / file);
  return files;
}

std::string DetailOf(const Stage& stage, Pruning pruning) {
  const bool front_end = stage.tool == Stage::kCudafe || stage.tool == Stage::kCicc;
  return std::string(Trim(stage.arch + (front_end && !pruning ? " unpruned" : "")));
}

// Options that the user passed through may name files that the key would not cover.
void CheckReadsNoOtherFile(const Job& job, const std::string& word) {
  const std::string value = word.substr(word.find('=') + 1);
  const bool writes =
      Argument{word}.StartsWith({"--fdevice-time-trace", "-optf", "--options-file"});
  if (writes || (!value.starts_with('-') && !value.empty() && job.files.Fingerprint(value))) {
    throw Unsupported("a stage of nvcc is given the file " + word);
  }
}

}  // namespace

HostCommand HostCommandOf(Job& job, const NvccPlan& plan, const Stage& stage) {
  for (const std::string& word : stage.argv) {
    if (word.starts_with('@')) throw Unsupported("its host compiler is given " + word);
  }
  Arguments options = ParseArguments(Driver::kHost, {stage.argv.begin() + 1, stage.argv.end()}, {});
  const std::string language = ValueOf(options, "-x");
  std::erase_if(options, [](const Argument& option) {
    return option.Is({"", "-E", "-c", "-x", "-o"});
  });
  CheckHostOptions(options);
  return {job.services.tools.Host(ProgramOf(plan, stage), options, job.request), options, language};
}

engine::Step ToolStep(Job& job, const NvccPlan& plan, const Stage& stage,
                      const engine::Files& inputs, Pruning pruning) {
  engine::Step step =
      job.ClosedStep(job.WorkOf(KindOf(stage), DetailOf(stage, pruning)), FilesOfTool(plan, stage));
  for (const char* name : {"PATH", "LD_LIBRARY_PATH", "NVVMIR_LIBRARY_DIR", "CICC_PATH"}) {
    if (plan.env.contains(name)) step.unkeyed_env[name] = Lookup(plan.env, name);
  }
  const std::string& source = job.invocation.source;
  for (auto word = stage.argv.begin() + 1; word != stage.argv.end(); ++word) {
    if (word->ends_with(source) && (*word == source || word->starts_with("--ident="))) {
      step.argv.push_back(word->substr(0, word->size() - source.size()) + job.map.Anchor(source));
    } else if (word->starts_with("source.")) {
      step.argv.push_back(LocalName(stage, *word));
    } else {
      CheckReadsNoOtherFile(job, *word);
      step.argv.push_back(*word);
    }
  }
  for (const auto& [name, content] : inputs) {
    step.inputs[LocalName(stage, name)] = content;
    step.work.input_bytes += content.size();
  }
  for (const std::string& name : stage.outputs) step.outputs.push_back(LocalName(stage, name));
  const StageCost& cost = kStageCosts[stage.tool];
  step.work.stage = stage.tool;
  step.work.guessed_seconds =
      cost.seconds_per_megabyte * 1e-6 * static_cast<double>(step.work.input_bytes);
  step.work.guessed_memory_bytes = (64 << 20) + cost.memory_per_byte * step.work.input_bytes;
  return step;
}

std::optional<std::string> PredictFatbinFrame(Job& job, const NvccPlan& plan, const Stage& stage) {
  Strings argv = {ProgramOf(plan, stage), "--embedded-fatbin=/proc/self/fd/1"};
  std::ranges::copy_if(stage.argv, std::back_inserter(argv), [](const std::string& word) {
    return word == "-64" || word == "--device-c";
  });
  try {
    const auto empty = SplitEmbeddedFatbin(job.services.tools.Ask(argv, job.request));
    return empty ? std::optional(empty->frame) : std::nullopt;
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

std::string LocalName(const Stage& stage, const std::string& name) {
  if (stage.tool == Stage::kFatbinary) return name;
  Strings parts = Split(name, '.');
  std::erase_if(parts, [](const std::string& part) {
    return part.starts_with("compute_") || part.starts_with("sm_");
  });
  return Join(parts, ".");
}

std::string KindOf(const Stage& stage) { return kStageCosts[stage.tool].kind; }

engine::Estimate EstimateTool(const Job& job, const Stage& stage, Pruning pruning) {
  return job.EstimateOf(KindOf(stage), DetailOf(stage, pruning), kStageCosts[stage.tool].seconds);
}

}  // namespace kiln::compile
