#include "compile/text/preprocess.h"

#include <algorithm>

#include "base/error.h"
#include "compile/command/unsupported.h"
#include "compile/text/zones.h"
#include "prune/host_bodies.h"

namespace kiln::compile {
namespace {

constexpr const char* kRestName = "rest";
constexpr const char* kRestOutputName = "rest.out";
constexpr const char* kTextName = "text.ii";  // The run's output, and then the whole text, mapped.
constexpr std::uint64_t kLargestSplitSource = 1 << 20;
constexpr std::size_t kSmallestSavedHead = 4 << 20;  // Less takes a few tenths of a second.

PathMap MapFor(const Job& job, const std::optional<fs::path>& generated_in) {
  if (!generated_in) return job.map;
  std::vector<Root> roots = job.map.roots();
  roots.push_back({"stage", *generated_in});
  return PathMap(roots, *generated_in);
}

}  // namespace

Preprocess::Preprocess(Job& job, Plan plan)
    : job_(job),
      plan_(std::move(plan)),
      map_(MapFor(job, plan_.generated_in)),
      folder_(job.scratch.path()),
      program_(engine::Then(
          {}, [this] { return Start(); }, job.EstimateOf("preprocess", plan_.detail, 1))) {}

Task<engine::StepResult> Preprocess::Start() {
  // On demand, the few steps of each further architecture would take much longer for saving heads.
  if (plan_.is_for_pruning && !job_.services.options.kernels.on_demand && !plan_.tool.is_clang &&
      !job_.wrapping.looks_in_cwd) {
    parts_ = SplitSource(ReadForCommand(job_.request.cwd / plan_.source, kLargestSplitSource,
                                        job_.request.confinement)
                             .value_or(""));
  }
  if (parts_) {
    heads_.emplace(job_, plan_.tool, plan_.options, plan_.language,
                   plan_.pass == prune::Pass::kHost, *parts_);
    if (job_.services.options.verify) {
      const Task<engine::StepResult> whole = job_.Program(MakeStep(false));
      return engine::Finally({whole},
                             [this, whole] { return whole.ok() ? VerifyHead(whole) : whole; });
    }
    std::optional<SavedHead> head = heads_->Find();
    if (const auto input =
            head ? InputForRest(head->definitions, plan_.source, *parts_) : std::nullopt)
      return RunOnRest(std::move(*head), *input);
  }
  return job_.Program(MakeStep(false));
}

// If anything is amiss, even a warning, the source itself is preprocessed after all.
Task<engine::StepResult> Preprocess::RunOnRest(SavedHead head, const std::string& input) {
  WriteFile(folder_ / kRestName, input);
  const Task<engine::StepResult> ran = job_.Program(MakeStep(true));
  return engine::Finally({ran}, [this, ran, head = std::move(head)]() mutable {
    const std::optional<std::string> rest = RestOf(*ran);
    took_saved_head_ = rest && TakeRest(std::exchange(head, {}), *rest);
    return took_saved_head_ ? ran : job_.Program(MakeStep(false));
  });
}

std::optional<std::string> Preprocess::RestOf(const engine::StepResult& ran) const {
  if (!ran.ok() || !ReadPreprocessorMessages(ran.err).diagnostics.empty()) return std::nullopt;
  SplitOutput output =
      SplitPreprocessed(ReadFile(folder_ / kRestOutputName), plan_.source, parts_->head_lines);
  return output.rest_stands_alone ? std::optional(std::move(output.rest)) : std::nullopt;
}

// A build without --verify could have used the saved head, or the one that this run will save.
Task<engine::StepResult> Preprocess::VerifyHead(const Task<engine::StepResult>& whole) {
  const auto require = [this](bool same) {
    if (same) return;
    throw Error(
        "--verify: " + job_.subject + " is preprocessed differently after its saved includes",
        "build with --no-prune, and please report this");
  };
  const SplitOutput output =
      SplitPreprocessed(ReadFile(folder_ / kTextName), plan_.source, parts_->head_lines);
  if (const std::optional<SavedHead> saved = heads_->Find()) {
    require(saved->definitions == output.definitions &&
            saved->text ==
                MapPreprocessed(output.head, map_, plan_.pass == prune::Pass::kHost).text);
  }
  const std::optional<std::string> input = InputForRest(output.definitions, plan_.source, *parts_);
  if (!input || output.head.size() < kSmallestSavedHead / 2) return whole;  // Mapping resizes it.
  WriteFile(folder_ / kRestName, *input);
  const engine::Observer* of_whole = observer_;
  const Task<engine::StepResult> ran = job_.Program(MakeStep(true));
  observer_ = of_whole;
  return engine::Finally({ran}, [this, require, whole, ran, expected = output.rest] {
    require(RestOf(*ran).value_or(expected) == expected);
    return whole;
  });
}

bool Preprocess::TakeRest(const SavedHead& head, const std::string& text) {
  const MappedText rest = MapPreprocessed(text, map_, plan_.pass == prune::Pass::kHost);
  if (rest.names_other_files || rest.has_pragma_on_macros) return false;
  WriteFile(folder_ / kTextName, head.text + rest.text);
  job_.Record([&](ReadRecorder& recorder) {
    recorder.AddFile(plan_.source, Read::kUserFile);
    recorder.NotePathsIn(parts_->head + parts_->rest);
    recorder.Adopt(head.reads);
  });
  job_.RecordObserved(*observer_);
  return true;
}

engine::Step Preprocess::MakeStep(bool for_rest) {
  // Our prefix maps come first, so that the user's own win.
  Strings argv = {plan_.tool.driver};
  for (const Root& root : map_.roots()) {
    const std::string& path = root.path.native();
    argv.push_back("-fmacro-prefix-map=" + path + "/=" + map_.Map(path) + "/");
  }
  for (const Argument& option : plan_.options) {
    if (!for_rest || !option.Is({"-include", "-imacros"})) option.AppendTo(argv);
  }
  argv.insert(argv.end(), {"-E", "-Wp,-v"});
  if (parts_) argv.emplace_back("-dD");
  if (plan_.tool.is_clang) {
    argv.push_back("-Qunused-arguments");
  } else {
    argv.insert(argv.end(), {"-fno-working-directory", "-fno-canonical-system-headers"});
    // It then looks for precompiled headers as a compile would.
    if (plan_.is_optional) argv.emplace_back("-fpch-preprocess");
  }
  const std::string input = for_rest ? (folder_ / kRestName).string() : plan_.source;
  argv.insert(argv.end(), {"-x", plan_.language, input, "-o",
                           folder_ / (for_rest ? kRestOutputName : kTextName)});

  const std::string detail(Trim(plan_.detail + (for_rest ? " after its includes" : "")));
  engine::Step step = job_.OpenStep(job_.WorkOf("preprocess", detail), std::move(argv));
  if (for_rest) step.work.guessed_seconds = 0.1;
  step.work.guessed_memory_bytes = 200 << 20;
  if (plan_.generated_in) step.cwd = plan_.generated_in;
  observer_ = &job_.Observe(step);
  return step;
}

std::string Preprocess::Diagnostics() const {
  return map_.MapText(ReadPreprocessorMessages(program_->err).diagnostics);
}

Task<SourceText> Preprocess::Text(Pruning pruning, const Task<SourceText>& device_half,
                                  bool around_cudafe) {
  engine::Needs needs = {program_};
  if (device_half) needs.push_back(device_half);
  return engine::Then(needs, [this, pruning, device_half, around_cudafe] {
    engine::Work work = job_.WorkOf(pruning ? "prune" : "map", plan_.detail);
    work.input_bytes = fs::file_size(folder_ / kTextName);
    work.guessed_seconds = (pruning ? 2e-8 : 1e-8) * static_cast<double>(work.input_bytes);
    work.guessed_memory_bytes = work.input_bytes * (pruning ? 6 : 2);
    return job_.services.engine.Compute(work, [this, pruning, device_half, around_cudafe] {
      return MakeText(pruning, device_half ? device_half->device_variables : Strings{},
                      around_cudafe);
    });
  });
}

std::string Preprocess::MapOutput() {
  // cicc would put its working folder before a relative name. The host compiler needs one, to
  // quote source lines through the links in its folder.
  const bool is_host = plan_.pass == prune::Pass::kHost;
  SplitOutput output{.head = ReadFile(folder_ / kTextName)};
  if (parts_) output = SplitPreprocessed(output.head, plan_.source, parts_->head_lines);
  MappedText mapped = MapPreprocessed(output.head, map_, is_host);
  const MappedText rest = MapPreprocessed(output.rest, map_, is_host);
  mapped.files.insert(mapped.files.end(), rest.files.begin(), rest.files.end());
  names_other_files_ = mapped.names_other_files || rest.names_other_files;
  has_pragma_on_macros_ = mapped.has_pragma_on_macros || rest.has_pragma_on_macros;
  RecordReads(mapped);
  if (parts_ && mapped.text.size() >= kSmallestSavedHead && output.rest_stands_alone &&
      !names_other_files_ && !has_pragma_on_macros_ && !reads_more_than_text_ &&
      Diagnostics().empty()) {
    heads_->Save(mapped.text, output.definitions);
  }
  mapped.text += rest.text;
  WriteFileAtomically(folder_ / kTextName, mapped.text);
  return std::move(mapped.text);
}

SourceText Preprocess::MakeText(Pruning pruning, const Strings& device_variables,
                                bool around_cudafe) {
  prune::ZoneOfFile zones = Zones(map_, ReadPreprocessorMessages(program_->err).folders);
  std::string text;
  std::call_once(mapped_, [&] {
    text = took_saved_head_ ? ReadFile(folder_ / kTextName) : MapOutput();
    if (plan_.pass == prune::Pass::kHost && job_.invocation.language == "cu" &&
        !plan_.generated_in) {
      job_.NoteDeclarations(DigestOfDeclarations(text, zones));
    }
  });
  if (plan_.is_optional) {
    if (names_other_files_ || has_pragma_on_macros_ || reads_more_than_text_) return {};
  } else if (names_other_files_) {
    throw Unsupported("it embeds another file");
  } else if (has_pragma_on_macros_ && plan_.language == "hip") {  // nvcc loses them too.
    throw Unsupported("a pragma in it may depend on macros");
  }
  if (text.empty()) text = ReadFile(folder_ / kTextName);
  if (!pruning) return {job_.OnDisk(std::move(text))};
  if (job_.services.options.prune_own_headers) zones = WithOwnHeaders(zones, plan_.source);
  prune::Pruned pruned = prune::Prune(text, zones, {plan_.pass, *pruning, device_variables});
  job_.services.engine.accounts().NotePruned(text.size(), pruned.text.size());
  SourceText result{.pruned = pruned.changed,
                    .dropped_bodies = std::move(pruned.dropped_bodies),
                    .device_variables = std::move(pruned.device_variables)};
  if (around_cudafe && pruned.changed) {
    prune::WithoutHostBodies rest = prune::SetHostBodiesAside(pruned.text, zones);
    pruned.text = std::move(rest.text);
    result.host_bodies = job_.OnDisk(std::move(rest.bodies));
  }
  result.content = job_.OnDisk(std::move(pruned.text));
  return result;
}

// The line markers say what a depfile lists. The observer says what the result depends on.
void Preprocess::RecordReads(const MappedText& mapped) {
  job_.Record([&](ReadRecorder& recorder) {
    for (const MappedText::File& file : mapped.files) {
      if (plan_.generated_in) return;
      recorder.AddFile(file.path, file.is_system ? Read::kSystemFile : Read::kUserFile);
    }
  });
  const bool has_own_programs = HasArgument(plan_.options, {"-B"});
  reads_more_than_text_ =
      std::ranges::any_of(job_.RecordObserved(*observer_).accesses, [&](const auto& access) {
        const std::string& path = access.path;
        return access.kind != engine::Access::kMissing &&
               (path.ends_with(".gch") || path.ends_with(".pch") ||
                (has_own_programs && path.ends_with("specs")));
      });
}

}  // namespace kiln::compile
