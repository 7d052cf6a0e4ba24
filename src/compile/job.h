#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "compile/cache/manifest.h"
#include "compile/cache/reads.h"
#include "compile/cache/tools.h"
#include "compile/command/invocation.h"
#include "compile/compiler.h"
#include "compile/text/preprocessed.h"
#include "engine/engine.h"

namespace kiln::compile {

// What all commands of one Compiler share.
struct Services {
  engine::Engine& engine;
  Options options;
  ToolCache tools;
  Memo<std::string, HeaderFacts> header_facts;  // By fingerprint.
};

// The short name of a command for people and for history: "csrc/norm.cu".
std::string SubjectOf(const Request& request, const Invocation& invocation, const PathMap& map);

// One command that missed its manifest, while it is being worked on. Its stages may use it from
// several threads.
class Job {
 public:
  Job(Services& services, const Request& request, const Invocation& invocation, const PathMap& map,
      std::string why_missed);
  ~Job();

  Services& services;
  const Request& request;
  const Invocation& invocation;
  const PathMap& map;
  const FileView files;
  const StepEnvironment env;
  const TempDir scratch;
  const std::string subject;

  engine::Work WorkOf(std::string kind, std::string detail = "") const;
  // A step in the command's own folder, which may write in `scratch`.
  engine::Step OpenStep(engine::Work work, Strings argv) const;
  // A step that depends on its inputs and on `tool`, whose first file is the program.
  engine::Step ClosedStep(engine::Work work, const std::vector<fs::path>& tool);
  engine::StepResult Run(const engine::Step& step);
  // Tells the progress line of steps that Run will be given.
  void Announce(int steps, double seconds);

  // Calls `record` with the list of reads, which it has to itself meanwhile.
  void Record(const std::function<void(ReadRecorder&)>& record);
  // Adds the steps and reads so far, and enters a good result in the manifest if it can be trusted.
  void Conclude(const Digest& key, Result& result);

 private:
  std::string why_missed_;
  std::mutex mutex_;
  ReadRecorder recorder_;
  std::vector<fs::path> tools_;
  int steps_ = 0;
  double seconds_ = 0;
  int announced_steps_ = 0;
  double announced_seconds_ = 0;
};

// Runs the command unchanged, as one step. It writes its own files.
Outcome RunAsItIs(engine::Engine& engine, const Request& request, const std::string& subject,
                  const std::string& reason, bool urgent = false);

// The same after a step has failed, and before all other work, so that the user soon sees why.
Outcome RunForDiagnostics(const Job& job);

}  // namespace kiln::compile
