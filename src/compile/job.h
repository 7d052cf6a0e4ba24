#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "compile/cache/manifest.h"
#include "compile/cache/read_recorder.h"
#include "compile/cache/tools.h"
#include "compile/command/invocation.h"
#include "compile/on_demand/advice.h"
#include "compile/settings.h"
#include "engine/engine.h"

namespace kiln::compile {

using engine::Task;

// What all commands of one Compiler share.
struct Services {
  engine::Engine& engine;
  CompileSettings options;
  ToolCache tools;
  OnDemandAdvice advice;
};

// What a driver makes of a command: a result that may be cached, or, where only the command itself
// could say what is wrong, the outcome of running that.
using Built = std::variant<Result, Outcome>;

// The short name of a command for people and for history: "csrc/norm.cu".
std::string SubjectOf(const Request& request, const Invocation& invocation, const PathMap& map);

// One command that missed its manifest, while it is being worked on. It outlives all its nodes,
// which may use it from several threads.
class Job {
 public:
  Job(Services& services, const Request& request, const Invocation& invocation, const PathMap& map,
      std::string why_missed);

  Services& services;
  const Request& request;
  const Invocation& invocation;
  const PathMap& map;
  const FileView files;
  const Wrapping& wrapping;
  const StepEnvironment env;
  const TempDir scratch;
  const std::string subject;

  // Makes an object that lasts as long as the job, for its nodes to refer to.
  template <typename T, typename... Parts>
  T& Make(Parts&&... parts) {
    auto made = std::make_shared<T>(std::forward<Parts>(parts)...);
    const std::lock_guard lock(mutex_);
    owned_.push_back(made);
    return *made;
  }

  engine::Work WorkOf(std::string kind, std::string detail = "") const;
  // For a step that a node will add: from history, else `guess`.
  engine::Estimate EstimateOf(std::string kind, std::string detail, double guess) const;
  // A step in the command's own folder, which may write in `scratch`.
  engine::Step OpenStep(engine::Work work, Strings argv) const;
  // Has an open step observed. Once it has ended, RecordObserved adds all that it read.
  const engine::Observer& Observe(engine::Step& step);
  engine::Observation RecordObserved(const engine::Observer& observer);
  // A step that depends on its inputs and on `tool`, whose first file is the program.
  engine::Step ClosedStep(engine::Work work, const std::vector<fs::path>& tool);
  // The engine's Program, counted towards this command.
  Task<engine::StepResult> Program(engine::Step step);
  // What those that were not cached took: all of them, or those of one kind.
  double SecondsRun(std::string_view kind = "") const;
  engine::Content OnDisk(std::string bytes) const;

  // The DigestOfDeclarations of a CUDA source's host pass, once Preprocess has noted it.
  void NoteDeclarations(const Digest& digest);
  Digest declarations() const;

  // Calls `record` with the list of reads, which it has to itself meanwhile.
  void Record(const std::function<void(ReadRecorder&)>& record);
  // Adds the steps and reads so far, and enters a good result in the manifest if it can be trusted.
  void Conclude(const Digest& key, Result& result);

 private:
  std::string why_missed_;
  mutable std::mutex mutex_;
  std::optional<Digest> declarations_;
  ReadRecorder recorder_;
  std::vector<fs::path> tools_;
  std::vector<std::pair<std::string, Task<engine::StepResult>>> programs_;  // With their kinds.
  std::vector<std::shared_ptr<void>> owned_;
};

// Runs the command unchanged, as one step. It writes its own files.
Task<Outcome> RunAsItIs(engine::Engine& engine, const Request& request, const std::string& subject,
                        const std::string& reason, bool urgent = false);

// The same after a step has failed, and before all other work, so that the user soon sees why.
Task<Built> RunForDiagnostics(const Job& job);

}  // namespace kiln::compile
