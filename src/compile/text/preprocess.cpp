#include "compile/text/preprocess.h"

#include <algorithm>

#include "compile/command/unsupported.h"
#include "compile/text/zones.h"

namespace kiln::compile {
namespace {

constexpr const char* kTextName = "text.ii";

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
          {}, [this] { return job_.Program(MakeStep()); },
          job.EstimateOf("preprocess", plan_.detail, 1))) {}

engine::Step Preprocess::MakeStep() {
  // Our prefix maps come first, so that the user's own win.
  Strings argv = {plan_.tool.driver};
  for (const Root& root : map_.roots()) {
    const std::string& path = root.path.native();
    argv.push_back("-fmacro-prefix-map=" + path + "/=" + map_.Map(path) + "/");
  }
  for (const Argument& option : plan_.options) option.AppendTo(argv);
  argv.insert(argv.end(), {"-E", "-Wp,-v"});
  if (plan_.tool.is_clang) {
    argv.push_back("-Qunused-arguments");
  } else {
    argv.insert(argv.end(), {"-fno-working-directory", "-fno-canonical-system-headers"});
    // It then looks for precompiled headers as a compile would.
    if (plan_.is_optional) argv.emplace_back("-fpch-preprocess");
  }
  argv.insert(argv.end(), {"-x", plan_.language, plan_.source, "-o", folder_ / kTextName});

  engine::Step step = job_.OpenStep(job_.WorkOf("preprocess", plan_.detail), std::move(argv));
  step.work.guessed_memory_bytes = 200 << 20;
  if (plan_.generated_in) step.cwd = plan_.generated_in;
  observer_ = &job_.Observe(step);
  return step;
}

std::string Preprocess::Diagnostics() const {
  return map_.MapText(ReadPreprocessorMessages(program_->err).diagnostics);
}

Task<SourceText> Preprocess::Text(Pruning pruning, const Task<SourceText>& device_half) {
  engine::Needs needs = {program_};
  if (device_half) needs.push_back(device_half);
  return engine::Then(needs, [this, pruning, device_half] {
    engine::Work work = job_.WorkOf(pruning ? "prune" : "map", plan_.detail);
    work.input_bytes = fs::file_size(folder_ / kTextName);
    work.guessed_seconds = (pruning ? 2e-8 : 1e-8) * static_cast<double>(work.input_bytes);
    work.guessed_memory_bytes = work.input_bytes * (pruning ? 6 : 2);
    return job_.services.engine.Compute(work, [this, pruning, device_half] {
      return MakeText(pruning, device_half ? device_half->device_variables : Strings{});
    });
  });
}

SourceText Preprocess::MakeText(Pruning pruning, const Strings& device_variables) {
  // cicc would put its working folder before a relative name. The host compiler needs one, to
  // quote source lines through the links in its folder.
  const bool is_host = plan_.pass == prune::Pass::kHost;
  MappedText mapped = MapPreprocessed(ReadFile(folder_ / kTextName), map_, is_host);
  const prune::ZoneOfFile zones = Zones(map_, ReadPreprocessorMessages(program_->err).folders);
  std::call_once(recorded_, [&] {
    RecordReads(mapped);
    if (is_host && job_.invocation.language == "cu" && !plan_.generated_in) {
      job_.NoteDeclarations(DigestOfDeclarations(mapped.text, zones));
    }
  });
  if (plan_.is_optional) {
    if (mapped.names_other_files || mapped.has_pragma_on_macros || reads_more_than_text_) return {};
  } else if (mapped.names_other_files) {
    throw Unsupported("it embeds another file");
  } else if (mapped.has_pragma_on_macros && plan_.language == "hip") {  // nvcc loses them too.
    throw Unsupported("a pragma in it may depend on macros");
  }
  if (!pruning) return {job_.OnDisk(std::move(mapped.text))};
  prune::Pruned pruned = prune::Prune(mapped.text, zones, {plan_.pass, *pruning, device_variables});
  job_.services.engine.accounts().NotePruned(mapped.text.size(), pruned.text.size());
  return {job_.OnDisk(std::move(pruned.text)), pruned.changed, std::move(pruned.dropped_bodies),
          std::move(pruned.device_variables)};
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
