#include "compile/drivers/host.h"

#include <algorithm>

#include "compile/safety/attempt.h"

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
engine::Content WithRootAsFolder(const std::string& text) {
  const std::size_t second_line = text.find('\n') + 1;
  return engine::Content::Of(text.substr(0, second_line) + "# 1 \"///\"\n" +
                             text.substr(second_line));
}

}  // namespace

engine::Step HostCompileStep(Job& job, const HostTool& tool, const Arguments& options,
                             const std::string& language, const SourceText& text) {
  engine::Step step =
      job.ClosedStep(job.WorkOf("compile", text.pruned ? "" : "unpruned"), tool.compile_files);
  step.work.input_bytes = text.content.bytes->size();
  step.work.guessed_seconds = GuessCompileSeconds(step.work.input_bytes);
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
      debug && !tool.is_clang ? WithRootAsFolder(*text.content.bytes) : text.content;
  // The assembler writes its own folder into the line table, under this name if it is a true one.
  if (debug) step.env["PWD"] = "/proc/self/cwd";
  step.outputs = {kObjectName};
  for (const Root& root : job.map.roots()) {
    step.links[job.map.Map(root.path.native()).substr(1)] = root.path;
  }
  return step;
}

std::variant<Result, Outcome> CompileHost(Job& job) {
  const Invocation& invocation = job.invocation;
  const HostTool& tool =
      job.services.tools.Host(job.request.argv[0], invocation.options, job.request);
  engine::Work compile = job.WorkOf("compile");
  compile.guessed_seconds = 5;
  const double seconds = job.services.engine.PredictSeconds(compile);
  job.Announce(2, seconds + 1);
  Preprocess preprocess(job, {.tool = tool,
                              .options = invocation.options,
                              .language = invocation.language,
                              .source = invocation.source,
                              .seconds_after = seconds});
  if (preprocess.status() != 0) return RunForDiagnostics(job);

  const auto attempt = [&](Pruning pruning) {
    SourceText text = preprocess.Text(pruning);
    engine::StepResult result =
        job.Run(HostCompileStep(job, tool, invocation.options, invocation.language, text));
    return Attempt{.status = result.status,
                   .diagnostics = preprocess.diagnostics() + result.err,
                   .object = result.ok() ? *result.outputs.at(kObjectName).bytes : "",
                   .failed_stage = "the compiler",
                   .pruned = text.pruned,
                   .dropped_bodies = std::move(text.dropped_bodies)};
  };
  Attempt first = attempt(PruningFor(job, invocation.options));
  std::optional<Outcome> as_it_is;
  if (first.status != 0) {
    // Diagnostics from preprocessed text lack the macros behind them, and under -Werror there can
    // be more of them. So the command itself has the last word on failure.
    as_it_is = RunForDiagnostics(job);
    if (!as_it_is->ok()) return *as_it_is;
  }
  Result result = Settle(job, std::move(first), attempt);
  if (result.status != 0 && as_it_is) return *as_it_is;
  return result;
}

}  // namespace kiln::compile
