#include "compile/drivers/host.h"

#include <algorithm>

#include "compile/command/unsupported.h"
#include "compile/on_demand/runtime_link.h"

namespace kiln::compile {
namespace {

constexpr const char* kOwnText = "own text";

// Some warnings see through macros, and preprocessed text has none.
bool MakesErrorsOfMacroWarnings(const Arguments& options) {
  return HasArgument(options, {"-Werror", "-Werror=all", "-Werror=multistatement-macros",
                               "-Werror=misleading-indentation"});
}

// The command itself, with our names for its folders and its files in scratch.
engine::Step OwnTextStep(Job& job, const HostCommand& command, const fs::path& folder) {
  // Our prefix maps come first, so that the user's own win.
  const std::string& cwd = job.request.cwd.native();
  Strings argv = {command.tool.driver};
  if (job.map.RootOf(cwd) != nullptr)
    argv.push_back("-fdebug-prefix-map=" + cwd + "=" + job.map.Map(cwd));
  for (const Root& root : job.map.roots()) {
    const std::string& path = root.path.native();
    argv.push_back("-ffile-prefix-map=" + path + "/=" + job.map.Map(path) + "/");
  }
  if (!command.tool.is_clang) {
    argv.emplace_back("-fno-canonical-system-headers");
    const auto is_debug = [](const Argument& option) { return option.StartsWith({"-g"}); };
    if (std::ranges::none_of(command.options, is_debug)) argv.emplace_back(kLargerGccHeap);
  }
  for (const Argument& option : command.options) option.AppendTo(argv);
  const std::optional<DepfileRequest>& depfile = job.invocation.depfile;
  argv.insert(argv.end(), {depfile && !depfile->system_headers ? "-MMD" : "-MD", "-MT", "object",
                           "-MF", folder / "depfile", "-c", "-x", command.language,
                           job.invocation.source, "-o", folder / kObjectName});
  engine::Step step = job.OpenStep(job.WorkOf("compile", kOwnText), std::move(argv));
  const bool is_c = command.language == "c";
  step.work.guessed_seconds = is_c ? 1 : 10;
  step.work.guessed_memory_bytes = (is_c ? 200ULL : 1000ULL) << 20;
  return step;
}

class HostSource {
 public:
  HostSource(Job& job, const HostCommand& command)
      : job_(job),
        command_(command),
        preprocess_(job, {.tool = command.tool,
                          .options = command.options,
                          .language = command.language,
                          .source = job.invocation.source,
                          .is_optional = true,
                          .is_for_pruning = PruningFor(job, command.options).has_value()}) {}

  // Unpruned text is compiled only for a cluster, which cannot run a step that reads the user's
  // files. Here its size tells what time and memory the source's own text will take.
  Task<Attempt> FromText(Pruning pruning) {
    const bool has_cluster = job_.services.engine.has_cluster();
    const Task<SourceText> text = preprocess_.Text(pruning);
    const auto compile = [this, text, pruning, has_cluster] {
      if (!text.ok() || text->content.size() == 0) return FromOwnText();
      if (!text->pruned && !has_cluster) return FromOwnText(false, text->content.size());
      const Task<engine::StepResult> compiled = job_.Program(HostCompileStep(
          job_, command_.tool, command_.options, command_.language, *text, pruning));
      return engine::Finally({compiled}, [this, text, pruning, compiled] {
        return Attempt{
            .status = compiled->status,
            .diagnostics = preprocess_.Diagnostics() + compiled->err,
            .object = compiled.ok() ? compiled->outputs.at(kObjectName) : engine::Content(),
            .failed_stage = "the compiler",
            .pruned = text->pruned,
            .dropped_bodies = text->dropped_bodies,
            .host_check = HostCheckOf(job_, command_, text, pruning),
            .whole_host_check = [this] {
              return HostCheckOf(job_, command_, preprocess_.Text(std::nullopt), std::nullopt)();
            }};
      });
    };
    return engine::When({text}, {engine::Condition::kNoException},
                        pruning || has_cluster ? EstimateHostCompile(job_, pruning)
                                               : job_.EstimateOf("compile", kOwnText, 5),
                        compile);
  }

  // It runs once, however often it is asked for. An urgent one is to show why another step failed.
  Task<Attempt> FromOwnText(bool urgent = false, std::uint64_t preprocessed_bytes = 0) {
    if (own_text_) return own_text_;
    engine::Step step = OwnTextStep(job_, command_, job_.scratch.path());
    step.work.urgent = urgent;
    if (preprocessed_bytes != 0) GuessHostCompile(preprocessed_bytes, step.work);
    const engine::Observer& observer = job_.Observe(step);
    const Task<engine::StepResult> compiled = job_.Program(std::move(step));
    return own_text_ = engine::Finally({compiled}, [this, compiled, &observer] {
             Attempt attempt{compiled->status, job_.map.MapText(compiled->out + compiled->err)};
             if (!compiled.ok()) return attempt;
             const std::optional<std::string> depfile = TryReadFile(job_.scratch / "depfile");
             std::optional<std::string> object = TryReadFile(job_.scratch / kObjectName);
             if (!object || (!depfile && job_.invocation.depfile))
               throw Unsupported("its compiler does not write where it is asked to");
             job_.Record([&](ReadRecorder& recorder) {
               for (const std::string& file : depfile ? FilesInDepfile(*depfile) : Strings())
                 recorder.AddFile(file, Read::kUserFile);
             });
             job_.RecordObserved(observer);
             attempt.object = job_.OnDisk(std::move(*object));
             return attempt;
           });
  }

 private:
  Job& job_;
  const HostCommand& command_;
  Preprocess preprocess_;
  Task<Attempt> own_text_;
};

}  // namespace

Task<Built> CompileHost(Job& job) {
  const Invocation& invocation = job.invocation;
  const HostTool& tool =
      job.services.tools.Host(job.request.argv[0], invocation.options, job.request);
  return CompileWithHost(
      job, job.Make<HostCommand>(HostCommand{tool, invocation.options, invocation.language}));
}

Task<Built> CompileWithHost(Job& job, const HostCommand& command) {
  auto& source = job.Make<HostSource>(job, command);
  const MakeAttempt attempt = [&source](Pruning pruning) {
    return pruning ? source.FromText(pruning) : source.FromOwnText();
  };
  // Preprocessed text is compiled in another folder, where a wrapper would not find the same.
  const bool may_split = !MakesErrorsOfMacroWarnings(command.options) && !job.wrapping.looks_in_cwd;
  const Task<Attempt> first =
      may_split ? source.FromText(PruningFor(job, command.options)) : source.FromOwnText();
  // A failure is most likely the user's, and the source's own text gives the true diagnostics.
  const Task<Attempt> judge = engine::Then(
      {first}, [&source, first] { return first->status == 0 ? first : source.FromOwnText(true); });
  const Task<Result> result = engine::Then({judge}, [&job, first, judge, attempt] {
    return RetryUntilSafe(job, judge->status == 0 && first->pruned ? first : judge, attempt);
  });
  const Task<Built> built = engine::Then({result}, [result] { return Built(*result); });
  return WithRuntime(job, command.tool, command.options, built);
}

}  // namespace kiln::compile
