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
      env(StepEnvironment::Of(request)),
      scratch(services.engine.store().MakeScratch()),
      subject(SubjectOf(request, invocation, map)),
      why_missed_(std::move(why_missed)),
      recorder_(files, map) {}

Job::~Job() { services.engine.Expect(-announced_steps_, -announced_seconds_); }

engine::Work Job::WorkOf(std::string kind, std::string detail) const {
  return {.kind = std::move(kind),
          .subject = subject,
          .detail = std::move(detail),
          .speculative = request.speculative};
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

engine::StepResult Job::Run(const engine::Step& step) {
  {
    const std::lock_guard lock(mutex_);
    ++steps_;
    if (announced_steps_ > 0) {
      const double seconds = announced_seconds_ / announced_steps_--;
      announced_seconds_ -= seconds;
      services.engine.Expect(-1, -seconds);
    }
  }
  engine::StepResult result = services.engine.Run(step);
  const std::lock_guard lock(mutex_);
  seconds_ += result.seconds;
  return result;
}

void Job::Announce(int steps, double seconds) {
  const std::lock_guard lock(mutex_);
  announced_steps_ += steps;
  announced_seconds_ += seconds;
  services.engine.Expect(steps, seconds);
}

void Job::Record(const std::function<void(ReadRecorder&)>& record) {
  const std::lock_guard lock(mutex_);
  record(recorder_);
}

void Job::Conclude(const Digest& key, Result& result) {
  const std::lock_guard lock(mutex_);
  for (const fs::path& tool : tools_) recorder_.AddFile(tool, Read::kOtherFile);
  result.steps = steps_;
  result.seconds = seconds_;
  result.reads = recorder_.reads();
  if (result.status != 0) return;
  if (recorder_.unreliable().empty()) return AddToManifest(services.engine.store(), key, result);
  log::Detail(subject + ": not remembered, since " + recorder_.unreliable());
}

Outcome RunAsItIs(engine::Engine& engine, const Request& request, const std::string& subject,
                  const std::string& reason, bool urgent) {
  // Also once the flag is cleared: the real request is then running the command itself.
  if (request.speculative) return {.status = 1};
  const bool is_nvcc = DriverOf(request.argv.at(0)) == Driver::kNvcc;
  const engine::StepResult result =
      engine.Run({.work = {.kind = is_nvcc ? "nvcc" : "cc",
                           .subject = subject,
                           .guessed_seconds = is_nvcc ? 60.0 : 10.0,
                           .guessed_memory_bytes = (is_nvcc ? 2600ULL : 1000ULL) << 20,
                           .urgent = urgent},
                  .argv = request.argv,
                  .env = request.env,
                  .cwd = request.cwd,
                  .confinement = request.confinement,
                  .reason = reason});
  return {.status = result.status, .out = result.out, .err = result.err};
}

Outcome RunForDiagnostics(const Job& job) {
  return RunAsItIs(job.services.engine, job.request, job.subject, "to show its diagnostics", true);
}

}  // namespace kiln::compile
