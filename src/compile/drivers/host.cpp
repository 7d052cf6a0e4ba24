#include "compile/drivers/host.h"

#include <algorithm>

#include "compile/on_demand/runtime_link.h"
#include "compile/safety/retries.h"

namespace kiln::compile {
namespace {

// GCC first collects its garbage when the heap is twice this many KiB. Its own choice is at most a
// third of that, and a fifth of a typical compile then goes into collections.
constexpr const char* kLargerGccHeap = "--param=ggc-min-heapsize=393216";

// "-fdebug-prefix-map=/home/u/p=/src" must now look for the mapped name.
std::string RemapPrefixOption(const std::string& option, const PathMap& map) {
  const std::size_t value = option.find('=') + 1;
  const std::size_t equals = option.rfind('=');
  if (equals < value) return option;
  const std::string from = map.Map(std::string_view(option).substr(value, equals - value));
  return option.substr(0, value) + from.substr(from.starts_with(PathMap::kPrefix) ? 1 : 0) +
         option.substr(equals);
}

// GCC takes the compilation folder for debug information from the second line of its input.
std::string WithRootAsFolder(const std::string& text) {
  const std::size_t second_line = text.find('\n') + 1;
  return text.substr(0, second_line) + "# 1 \"///\"\n" + text.substr(second_line);
}

// It goes by what was asked for, which is known before the text is, so predictions find it.
std::string CompileDetail(Pruning pruning) { return pruning ? "" : "unpruned"; }

Task<Attempt> AttemptHostCompile(Job& job, const HostTool& tool, Preprocess& preprocess,
                                 Pruning pruning) {
  const Task<SourceText> text = preprocess.Text(pruning);
  const auto compile = [&job, &tool, text, pruning] {
    return job.Program(HostCompileStep(job, tool, job.invocation.options, job.invocation.language,
                                       *text, pruning));
  };
  const Task<engine::StepResult> compiled =
      engine::Then({text}, compile, EstimateHostCompile(job, pruning));
  return engine::Finally({compiled}, [&preprocess, text, compiled] {
    if (!text.ok()) return Attempt{.status = preprocess.program()->status};
    return Attempt{.status = compiled->status,
                   .diagnostics = preprocess.Diagnostics() + compiled->err,
                   .object = compiled.ok() ? compiled->outputs.at(kObjectName) : engine::Content(),
                   .failed_stage = "the compiler",
                   .pruned = text->pruned,
                   .dropped_bodies = text->dropped_bodies};
  });
}

}  // namespace

engine::Step HostCompileStep(Job& job, const HostTool& tool, const Arguments& options,
                             const std::string& language, const SourceText& text, Pruning pruning) {
  engine::Step step =
      job.ClosedStep(job.WorkOf("compile", CompileDetail(pruning)), tool.compile_files);
  step.work.input_bytes = text.content.size();
  step.work.guessed_seconds = 0.05 + 2e-6 * static_cast<double>(step.work.input_bytes);
  step.work.guessed_memory_bytes = (48 << 20) + 110 * step.work.input_bytes;
  bool debug = false;
  Strings program_folders;
  for (const Argument& option : options) {
    debug = debug || option.name.starts_with("-g");
    if (option.name == "-B") {
      program_folders.push_back(job.request.cwd / option.value);
    } else if (option.StartsWith(
                   {"-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="})) {
      step.argv.push_back(RemapPrefixOption(option.name, job.map));
    } else if (!option.NamesPath() && !option.Is({"-D", "-U", "-l", "-Xlinker"}) &&
               !option.StartsWith({"-Wp,", "-Wl,", "-nostdinc"})) {
      option.AppendTo(step.argv);
    }
    if (option.name.ends_with("=native"))
      step.tool.emplace_back("/proc/cpuinfo", ProcessorDigest());
  }
  if (!program_folders.empty()) {
    if (job.env.searches.contains("COMPILER_PATH")) {
      program_folders.push_back(Lookup(job.env.searches, "COMPILER_PATH"));
    }
    step.unkeyed_env["COMPILER_PATH"] = Join(program_folders, ":");
  }
  if (tool.is_clang) {
    step.argv.insert(step.argv.end(), {"-Qunused-arguments", "-fdebug-compilation-dir=/"});
  } else if (text.pruned || !debug) {  // Debug information lists the options.
    step.argv.insert(step.argv.begin() + 1, kLargerGccHeap);
  }
  const char* input = language == "c" ? "source.i" : "source.ii";
  step.argv.insert(step.argv.end(), {"-c", "-x", language == "c" ? "cpp-output" : "c++-cpp-output",
                                     input, "-o", kObjectName});
  step.inputs[input] =
      debug && !tool.is_clang ? job.OnDisk(WithRootAsFolder(text.content.Read())) : text.content;
  // The assembler writes its own folder into the line table, under this name if it is a true one.
  if (debug) step.env["PWD"] = "/proc/self/cwd";
  step.outputs = {kObjectName};
  for (const Root& root : job.map.roots()) {
    step.links[job.map.Map(root.path.native()).substr(1)] = root.path;
  }
  return step;
}

engine::Estimate EstimateHostCompile(const Job& job, Pruning pruning) {
  return job.EstimateOf("compile", CompileDetail(pruning), 5);
}

Task<Built> CompileHost(Job& job) {
  const Invocation& invocation = job.invocation;
  const HostTool& tool =
      job.services.tools.Host(job.request.argv[0], invocation.options, job.request);
  auto& preprocess = job.Make<Preprocess>(job, Preprocess::Plan{.tool = tool,
                                                                .options = invocation.options,
                                                                .language = invocation.language,
                                                                .source = invocation.source});
  const MakeAttempt attempt = [&job, &tool, &preprocess](Pruning pruning) {
    return AttemptHostCompile(job, tool, preprocess, pruning);
  };
  const Task<Attempt> first = attempt(PruningFor(job, invocation.options));
  // Diagnostics from preprocessed text lack the macros behind them, and under -Werror there can be
  // more of them. So the command itself has the last word on failure.
  const Task<Built> as_it_is = engine::Then({first}, [&job, first] {
    return first->status == 0 ? engine::Ready(Built()) : RunForDiagnostics(job);
  });
  const Task<Built> built = engine::Then({as_it_is}, [&job, &preprocess, attempt, first, as_it_is] {
    const Outcome* outcome = std::get_if<Outcome>(&*as_it_is);
    if (outcome != nullptr && (!outcome->ok() || !preprocess.program().ok())) return as_it_is;
    const Task<Result> result = RetryUntilSafe(job, first, attempt);
    return engine::Then({result}, [result, outcome] {
      return result->status != 0 && outcome != nullptr ? Built(*outcome) : Built(*result);
    });
  });
  return WithRuntime(job, tool, invocation.options, built);
}

}  // namespace kiln::compile
