#include "compile/text/preprocess.h"

#include <algorithm>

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

engine::Step Preprocess::MakeStep() const {
  // Our prefix maps come first, so that the user's own win.
  Strings argv = {plan_.tool.driver};
  for (const Root& root : map_.roots()) {
    const std::string& path = root.path.native();
    argv.push_back("-fmacro-prefix-map=" + path + "/=" + map_.Map(path) + "/");
  }
  for (const Argument& option : plan_.options) option.AppendTo(argv);
  argv.insert(argv.end(), {"-E", "-dI", "-Wp,-v"});
  if (plan_.tool.is_clang) {
    argv.push_back("-Qunused-arguments");
  } else {
    argv.insert(argv.end(), {"-fno-working-directory", "-fno-canonical-system-headers"});
  }
  argv.insert(argv.end(), {"-x", plan_.language, plan_.source, "-o", folder_ / kTextName});

  engine::Step step = job_.OpenStep(job_.WorkOf("preprocess", plan_.detail), std::move(argv));
  step.work.guessed_memory_bytes = 200 << 20;
  if (plan_.generated_in) step.cwd = plan_.generated_in;
  return step;
}

std::string Preprocess::Diagnostics() const {
  const std::string& printed = program_->err;
  IncludeTrace unused;
  const bool searched = program_->ok() || Contains(printed, "End of search list.");
  return map_.MapText(searched ? TakeSearchList(printed, unused) : printed);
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
  IncludeTrace trace;
  TakeSearchList(program_->err, trace);
  // cicc would put its working folder before a relative name. The host compiler needs one, to
  // quote source lines through the links in its folder.
  std::string text =
      MapPreprocessed(ReadFile(folder_ / kTextName), map_, plan_.pass == prune::Pass::kHost, trace);
  std::call_once(recorded_, [&] { job_.Record([&](auto& reads) { RecordReads(reads, trace); }); });
  if (!pruning) return {job_.OnDisk(std::move(text))};
  prune::Pruned pruned =
      prune::Prune(text, Zones(map_, trace.folders), {plan_.pass, *pruning, device_variables});
  job_.services.engine.accounts().NotePruned(text.size(), pruned.text.size());
  return {job_.OnDisk(std::move(pruned.text)), pruned.changed, std::move(pruned.dropped_bodies),
          std::move(pruned.device_variables)};
}

bool Preprocess::IsGenerated(const std::string& path) const {
  return plan_.generated_in && (!path.starts_with('/') || IsWithin(path, *plan_.generated_in));
}

void Preprocess::RecordReads(ReadRecorder& recorder, IncludeTrace& trace) const {
  std::set<std::string> tested_names, folders_testing_macros;
  for (const IncludeTrace::File& file : trace.files) {
    if (IsGenerated(file.path)) continue;
    const Read::Kind listed = file.is_system ? Read::kSystemFile : Read::kUserFile;
    const std::string fingerprint =
        recorder.AddFile(file.path, plan_.generated_in ? Read::kOtherFile : listed);
    const HeaderFacts& facts = job_.services.header_facts.Get(fingerprint, [&] {
      return ScanHeader(TryReadFile(job_.files.Locate(file.path)).value_or(""));
    });
    for (const std::string& name : facts.tested_names) {
      trace.includes.insert({FolderOf(file.path), name, true});
      tested_names.insert(name);
    }
    if (facts.tests_macro) folders_testing_macros.insert(FolderOf(file.path));
    if (facts.uses_clock && trace.has_time_literal &&
        !job_.env.keyed.contains("SOURCE_DATE_EPOCH")) {
      recorder.MarkUnreliable(file.path + " uses the time of day");
    }
  }
  for (const Argument& option : plan_.options) {
    if (option.Is({"-include", "-imacros"})) trace.includes.insert({".", option.value});
    if (option.name != "-D") continue;
    const HeaderFacts facts = ScanHeader("#define " + ReplaceAll(option.value, "=", " "));
    for (const std::string& name : facts.tested_names) {
      trace.includes.insert({".", name, true});
      tested_names.insert(name);
    }
    if (facts.uses_clock) recorder.MarkUnreliable("a -D option uses the time of day");
  }
  for (const std::string& folder : folders_testing_macros) {
    for (const std::string& name : tested_names) trace.includes.insert({folder, name, true});
  }
  for (const Include& include : trace.includes) Search(recorder, trace, include);
}

// Repeats the preprocessor's search, to learn which files it would have taken had they existed.
void Preprocess::Search(ReadRecorder& recorder, const IncludeTrace& trace,
                        const Include& include) const {
  if (include.name.starts_with('/')) return void(recorder.Probe(include.name));
  const auto ends_in = [&](const std::string& folder) {
    const std::string path = folder.empty() || folder == "." ? include.name
                             : folder.ends_with('/')         ? folder + include.name
                                                             : folder + "/" + include.name;
    return !IsGenerated(path) && recorder.Probe(path) && !include.exhaustive;
  };
  if (!include.folder.empty() && ends_in(include.folder)) return;
  const bool searches_quote_folders = !include.folder.empty() || include.exhaustive;
  if (searches_quote_folders && std::ranges::any_of(trace.quote_folders, ends_in)) return;
  for (const std::string& folder : trace.folders) {
    if (ends_in(folder)) return;
  }
}

}  // namespace kiln::compile
