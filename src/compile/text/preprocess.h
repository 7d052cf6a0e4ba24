#pragma once

#include <optional>
#include <set>
#include <string>

#include "compile/job.h"
#include "prune/prune.h"

namespace kiln::compile {

// How far to prune, if at all.
using Pruning = std::optional<prune::Depth>;

// The input of a compiler stage.
struct SourceText {
  engine::Content content;
  bool pruned = false;
  std::set<std::string> dropped_bodies;
  Strings device_variables;
};

// One run of the preprocessor, and the texts that stages get from it.
class Preprocess {
 public:
  struct Plan {
    const HostTool& tool;
    Arguments options;
    std::string language;
    std::string source;
    prune::Pass pass = prune::Pass::kHost;
    std::string detail;  // Tells it from the source's other preprocesses.
    double seconds_after = 0;
    // The source is a stage's output, in this folder, rather than the user's.
    std::optional<fs::path> generated_in;
  };

  // Runs it.
  Preprocess(Job& job, Plan plan);

  int status() const { return status_; }
  const std::string& diagnostics() const { return diagnostics_; }
  // The first call also records the files that the preprocessor read and looked for.
  SourceText Text(Pruning pruning, const Strings& device_variables = {});

 private:
  void RecordReads(ReadRecorder& recorder);
  void Search(ReadRecorder& recorder, const Include& include) const;
  bool IsGenerated(const std::string& path) const;

  Job& job_;
  Plan plan_;
  PathMap map_;
  TempDir folder_;
  IncludeTrace trace_;
  int status_ = 0;
  std::string diagnostics_;
  bool recorded_ = false;
};

}  // namespace kiln::compile
