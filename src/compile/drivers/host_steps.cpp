#include "compile/drivers/host_steps.h"

#include "compile/safety/host_check.h"

namespace kiln::compile {
namespace {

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

}  // namespace

void GuessHostCompile(std::uint64_t preprocessed_bytes, engine::Work& work) {
  work.input_bytes = preprocessed_bytes;
  work.guessed_seconds = 0.05 + 2e-6 * static_cast<double>(preprocessed_bytes);
  work.guessed_memory_bytes = (48 << 20) + 110 * preprocessed_bytes;
}

engine::Step HostCompileStep(Job& job, const HostTool& tool, const Arguments& options,
                             const std::string& language, const SourceText& text, Pruning pruning) {
  engine::Step step =
      job.ClosedStep(job.WorkOf("compile", CompileDetail(pruning)), tool.compile_files);
  GuessHostCompile(text.content.size(), step.work);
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
  Hasher wrappers;
  for (const std::string& file : job.wrapping.files)
    wrappers.Add(job.files.Fingerprint(file).value_or(""));
  step.env["TORCHKILN_WRAPPERS"] = wrappers.Finish().Hex();  // Only for the key.
  step.outputs = {kObjectName};
  for (const Root& root : job.map.roots()) {
    step.links[job.map.Map(root.path.native()).substr(1)] = root.path;
  }
  return step;
}

engine::Estimate EstimateHostCompile(const Job& job, Pruning pruning) {
  return job.EstimateOf("compile", CompileDetail(pruning), 5);
}

HostCheck HostCheckOf(Job& job, const HostCommand& command, const Task<SourceText>& text,
                      Pruning pruning) {
  return [&job, &command, text, pruning] {
    return engine::Then({text}, [&job, &command, text, pruning] {
      engine::Step step =
          HostCompileStep(job, command.tool, command.options, command.language, *text, pruning);
      step.work.kind = "verify";
      for (std::string& flag : HostCheckFlags(command.tool.is_clang))
        step.argv.push_back(std::move(flag));
      return job.Program(std::move(step));
    });
  };
}

}  // namespace kiln::compile
