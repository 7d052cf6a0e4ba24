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
      folder_(job.scratch.path()) {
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

  engine::Step step = job.OpenStep(job.WorkOf("preprocess", plan_.detail), std::move(argv));
  step.work.guessed_memory_bytes = 200 << 20;
  step.work.seconds_after = plan_.seconds_after;
  if (plan_.generated_in) step.cwd = plan_.generated_in;
  const engine::StepResult result = job.Run(step);
  status_ = result.status;
  const bool searched = result.ok() || Contains(result.err, "End of search list.");
  diagnostics_ = map_.MapText(searched ? TakeSearchList(result.err, trace_) : result.err);
}

SourceText Preprocess::Text(Pruning pruning, const Strings& device_variables) {
  const auto compute = [&](const char* kind, int memory_per_byte,
                           const std::function<void()>& function) {
    engine::Work work = job_.WorkOf(kind, plan_.detail);
    work.input_bytes = fs::file_size(folder_ / kTextName);
    work.guessed_seconds = 1e-8 * static_cast<double>(work.input_bytes);
    work.guessed_memory_bytes = work.input_bytes * memory_per_byte;
    work.seconds_after = plan_.seconds_after;
    job_.services.engine.Compute(work, function);
  };
  std::string text;
  compute("map", 2, [&] {
    // cicc would put its working folder before a relative name. The host compiler needs one, to
    // quote source lines through the links in its folder.
    text = MapPreprocessed(ReadFile(folder_ / kTextName), map_, plan_.pass == prune::Pass::kHost,
                           trace_);
    if (!std::exchange(recorded_, true)) job_.Record([&](auto& reads) { RecordReads(reads); });
  });
  SourceText result;
  if (pruning) {
    compute("prune", 6, [&] {
      prune::Pruned pruned =
          prune::Prune(text, Zones(map_, trace_.folders), {plan_.pass, *pruning, device_variables});
      job_.services.engine.NotePruned(text.size(), pruned.text.size());
      text = std::move(pruned.text);
      result.pruned = pruned.changed;
      result.dropped_bodies = std::move(pruned.dropped_bodies);
      result.device_variables = std::move(pruned.device_variables);
    });
  }
  result.content = engine::Content::Of(std::move(text));
  trace_.files.clear();
  trace_.includes.clear();
  return result;
}

bool Preprocess::IsGenerated(const std::string& path) const {
  return plan_.generated_in && (!path.starts_with('/') || IsWithin(path, *plan_.generated_in));
}

void Preprocess::RecordReads(ReadRecorder& recorder) {
  std::set<std::string> tested_names, folders_testing_macros;
  for (const IncludeTrace::File& file : trace_.files) {
    if (IsGenerated(file.path)) continue;
    const Read::Kind listed = file.is_system ? Read::kSystemFile : Read::kUserFile;
    const std::string fingerprint =
        recorder.AddFile(file.path, plan_.generated_in ? Read::kOtherFile : listed);
    const HeaderFacts& facts = job_.services.header_facts.Get(fingerprint, [&] {
      return ScanHeader(TryReadFile(job_.files.Locate(file.path)).value_or(""));
    });
    for (const std::string& name : facts.tested_names) {
      trace_.includes.insert({FolderOf(file.path), name, true});
      tested_names.insert(name);
    }
    if (facts.tests_macro) folders_testing_macros.insert(FolderOf(file.path));
    if (facts.uses_clock && trace_.has_time_literal &&
        !job_.env.keyed.contains("SOURCE_DATE_EPOCH")) {
      recorder.MarkUnreliable(file.path + " uses the time of day");
    }
  }
  for (const Argument& option : plan_.options) {
    if (option.Is({"-include", "-imacros"})) trace_.includes.insert({".", option.value});
    if (option.name != "-D") continue;
    const HeaderFacts facts = ScanHeader("#define " + ReplaceAll(option.value, "=", " "));
    for (const std::string& name : facts.tested_names) {
      trace_.includes.insert({".", name, true});
      tested_names.insert(name);
    }
    if (facts.uses_clock) recorder.MarkUnreliable("a -D option uses the time of day");
  }
  for (const std::string& folder : folders_testing_macros) {
    for (const std::string& name : tested_names) trace_.includes.insert({folder, name, true});
  }
  for (const Include& include : trace_.includes) Search(recorder, include);
}

// Repeats the preprocessor's search, to learn which files it would have taken had they existed.
void Preprocess::Search(ReadRecorder& recorder, const Include& include) const {
  if (include.name.starts_with('/')) return void(recorder.Probe(include.name));
  const auto ends_in = [&](const std::string& folder) {
    const std::string path = folder.empty() || folder == "." ? include.name
                             : folder.ends_with('/')         ? folder + include.name
                                                             : folder + "/" + include.name;
    return !IsGenerated(path) && recorder.Probe(path) && !include.exhaustive;
  };
  if (!include.folder.empty() && ends_in(include.folder)) return;
  const bool searches_quote_folders = !include.folder.empty() || include.exhaustive;
  if (searches_quote_folders && std::ranges::any_of(trace_.quote_folders, ends_in)) return;
  for (const std::string& folder : trace_.folders) {
    if (ends_in(folder)) return;
  }
}

}  // namespace kiln::compile
