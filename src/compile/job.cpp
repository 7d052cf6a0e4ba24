#include "compile/job.h"

#include <algorithm>

#include "base/log.h"
#include "compile/command/unsupported.h"

namespace kiln::compile {

std::string SubjectOf(const Request& request, const Invocation& invocation, const PathMap& map) {
  if (invocation.source.empty()) return fs::path(invocation.output).filename();
  const fs::path source = Absolute(invocation.source, request.cwd);
  const Root* root = map.RootOf(source.native());
  return root == nullptr ? source : source.lexically_relative(root->path);
}

Job::Job(Services& services, const Request& request, const Invocation& invocation,
         const PathMap& map, std::string why_missed)
    : services(services),
      request(request),
      invocation(invocation),
      map(map),
      files(services.engine.store(), request),
      wrapping(services.tools.WrappingOf(request)),
      env(StepEnvironment::Of(request, wrapping.variables)),
      scratch(services.engine.store().MakeScratch()),
      subject(SubjectOf(request, invocation, map)),
      why_missed_(std::move(why_missed)),
      recorder_(files, map) {
  // The paths that options name as such are mapped in the key. Any other may reach the compiler.
  for (const Argument& option : invocation.options) {
    const bool is_prefix_map = Contains(option.name, "-prefix-map=");
    if (!option.NamesPath() && !is_prefix_map)
      recorder_.NotePathsIn(option.name + " " + option.value);
  }
  for (const auto& [name, value] : env.keyed) recorder_.NotePathsIn(value);
}

engine::Work Job::WorkOf(std::string kind, std::string detail) const {
  return {.kind = std::move(kind), .subject = subject, .detail = std::move(detail)};
}

engine::Estimate Job::EstimateOf(std::string kind, std::string detail, double guess) const {
  engine::Work work = WorkOf(std::move(kind), std::move(detail));
  work.guessed_seconds = guess;
  return {1, services.engine.PredictSeconds(work)};
}

engine::Step Job::OpenStep(engine::Work work, Strings argv) const {
  engine::Step step{.work = std::move(work),
                    .argv = std::move(argv),
                    .env = env.All(),
                    .cwd = request.cwd,
                    .confinement = request.confinement,
                    .reason = why_missed_};
  step.env["TMPDIR"] = scratch.path();
  if (step.confinement) step.confinement->writable.push_back(scratch.path());
  return step;
}

const engine::Observer& Job::Observe(engine::Step& step) {
  auto& observer = Make<engine::Observer>(scratch.path());
  observer.Attach(step.argv.at(0), step.env, step.confinement);
  return observer;
}

engine::Observation Job::RecordObserved(const engine::Observer& observer) {
  engine::Observation seen = observer.Finish(request.cwd);
  const std::lock_guard lock(mutex_);
  recorder_.AddObserved(seen, {scratch.path(), fs::weakly_canonical(scratch.path())});
  if (seen.used_local_time) recorder_.MarkUnreliable("it uses the time of day");
  return seen;
}

engine::Step Job::ClosedStep(engine::Work work, const std::vector<fs::path>& tool) {
  engine::Step step{.work = std::move(work),
                    .argv = {tool.at(0)},
                    .env = env.keyed,
                    .confinement = request.confinement,
                    .unkeyed_env = env.unkeyed};
  step.env.erase("SOURCE_DATE_EPOCH");  // Only the preprocessor reads it.
  step.unkeyed_env.insert(env.searches.begin(), env.searches.end());
  for (const fs::path& file : tool) {
    const std::optional<Digest> digest = services.engine.store().FileDigest(file);
    if (!digest) throw Unsupported(file.string() + " cannot be read");
    step.tool.emplace_back(file, *digest);
  }
  const std::lock_guard lock(mutex_);
  tools_.insert(tools_.end(), tool.begin(), tool.end());
  return step;
}

Task<engine::StepResult> Job::Program(engine::Step step) {
  std::string kind = step.work.kind;
  Task<engine::StepResult> program = services.engine.Program(std::move(step));
  const std::lock_guard lock(mutex_);
  programs_.emplace_back(std::move(kind), program);
  return program;
}

double Job::SecondsRun(std::string_view kind) const {
  const std::lock_guard lock(mutex_);
  double seconds = 0;
  for (const auto& [its_kind, program] : programs_) {
    const bool counts = (kind.empty() || kind == its_kind) && program.has_value();
    if (counts && !program->cached) seconds += program->seconds;
  }
  return seconds;
}

engine::Content Job::OnDisk(std::string bytes) const {
  return engine::Content::OnDisk(services.engine.store(), std::move(bytes));
}

void Job::NoteDeclarations(const Digest& digest) {
  const std::lock_guard lock(mutex_);
  declarations_ = digest;
}

Digest Job::declarations() const {
  const std::lock_guard lock(mutex_);
  if (!declarations_) throw Unsupported("nvcc's plan has a front end before the host's text");
  return *declarations_;
}

void Job::Record(const std::function<void(ReadRecorder&)>& record) {
  const std::lock_guard lock(mutex_);
  record(recorder_);
}

void Job::Conclude(const Digest& key, Result& result) {
  const std::lock_guard lock(mutex_);
  for (const fs::path& tool : tools_) recorder_.AddFile(tool, Read::kOtherFile);
  for (const std::string& file : wrapping.files) recorder_.AddFile(file, Read::kOtherFile);
  recorder_.AddVariables(wrapping.variables);
  for (const auto& [kind, program] : programs_) {
    if (!program.has_value()) continue;
    ++result.steps;
    result.seconds += program->seconds;
  }
  result.reads = recorder_.reads();
  if (result.status != 0) return;
  if (recorder_.unreliable().empty()) return AddToManifest(services.engine.store(), key, result);
  log::Detail(subject + ": not remembered, since " + recorder_.unreliable());
}

Task<Outcome> RunAsItIs(engine::Engine& engine, const Request& request, const std::string& subject,
                        const std::string& reason, bool urgent) {
  if (request.ahead) return engine::Ready(Outcome{.status = 1});
  const bool is_nvcc = DriverOf(request.argv.at(0)) == Driver::kNvcc;
  const Task<engine::StepResult> ran =
      engine.Program({.work = {.kind = is_nvcc ? "nvcc" : "cc",
                               .subject = subject,
                               .guessed_seconds = is_nvcc ? 60.0 : 10.0,
                               .guessed_memory_bytes = (is_nvcc ? 2600ULL : 1000ULL) << 20,
                               .urgent = urgent},
                      .argv = request.argv,
                      .env = request.env,
                      .cwd = request.cwd,
                      .confinement = request.confinement,
                      .reason = reason});
  return engine::Finally(
      {ran}, [ran] { return Outcome{.status = ran->status, .out = ran->out, .err = ran->err}; });
}

Task<Built> RunForDiagnostics(const Job& job) {
  const Task<Outcome> outcome =
      RunAsItIs(job.services.engine, job.request, job.subject, "to show its diagnostics", true);
  return engine::Then({outcome}, [outcome] { return Built(*outcome); });
}

}  // namespace kiln::compile
