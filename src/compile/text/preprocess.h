#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "compile/job.h"
#include "compile/text/preprocessed.h"
#include "compile/text/saved_head.h"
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
  engine::Content host_bodies;  // Of a text for cudafe++: see prune/host_bodies.h.
};

// One run of the preprocessor, and the texts that stages get from it. Make it with Job::Make.
// If the store has the source's head (head.h), the run is on the rest alone.
class Preprocess {
 public:
  struct Plan {
    const HostTool& tool;
    Arguments options;
    std::string language;
    std::string source;
    prune::Pass pass = prune::Pass::kHost;
    std::string detail;  // Tells it from the source's other preprocesses.
    // The source is a stage's output, in this folder, rather than the user's.
    std::optional<fs::path> generated_in;
    // The caller can compile the source itself. So a text that cannot stand for its source is left
    // empty, where otherwise it is Unsupported.
    bool is_optional = false;
    bool is_for_pruning = false;
  };

  Preprocess(Job& job, Plan plan);

  const Task<engine::StepResult>& program() const { return program_; }
  std::string Diagnostics() const;  // Once `program` has a value.
  // Skipped if the preprocessor fails. The first to run also records the files that it read and
  // looked for. The host half of a CUDA source is given the device half that writes its stub, whose
  // variables it registers, and may have its libraries' host bodies set aside.
  Task<SourceText> Text(Pruning pruning, const Task<SourceText>& device_half = {},
                        bool around_cudafe = false);

 private:
  Task<engine::StepResult> Start();
  Task<engine::StepResult> RunOnRest(SavedHead head, const std::string& input);
  bool TakeRest(const SavedHead& head, const std::string& text);
  Task<engine::StepResult> VerifyHead(const Task<engine::StepResult>& whole);
  std::optional<std::string> RestOf(const engine::StepResult& ran) const;
  engine::Step MakeStep(bool for_rest);
  std::string MapOutput();
  SourceText MakeText(Pruning pruning, const Strings& device_variables, bool around_cudafe);
  void RecordReads(const MappedText& mapped);

  Job& job_;
  const Plan plan_;
  const PathMap map_;
  const TempDir folder_;
  std::optional<SourceParts> parts_;  // These two are there if the head may be saved.
  std::optional<HeadCache> heads_;
  const engine::Observer* observer_ = nullptr;
  std::once_flag mapped_;
  bool took_saved_head_ = false;
  bool names_other_files_ = false;
  bool has_pragma_on_macros_ = false;
  bool reads_more_than_text_ = false;
  const Task<engine::StepResult> program_;  // Last, since it may start at once.
};

}  // namespace kiln::compile
