#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "cli/progress.h"
#include "cli/subcommand.h"
#include "engine/engine.h"
#include "engine/slurm/allocation.h"
#include "store/store.h"

namespace kiln::cli {

inline constexpr int kMaxJobs = 4096;

// A value of --memory. Throws InputError.
std::uint64_t ParseBudget(const std::string& text);

// The options of every command that runs steps, as they were typed. Empty or 0: not given.
struct SessionOptions {
  int jobs = 0;
  std::string memory;
  std::string time_limit;
  bool verbose = false;
  bool quiet = false;
  std::string trace;
  std::string report;
  std::string remote_cache;
  bool remote_read_only = false;
  std::string executor;
  engine::slurm::JobRequest slurm;
  std::string slurm_threshold;

  // From the project's settings, which flags and the environment beat.
  int default_jobs = 0;
  std::uint64_t default_memory_bytes = 0;

  // Appends the options that fill these fields.
  void AddTo(std::vector<Option>& options);
};

// The store, the engine and the progress display of one command.
class Session {
 public:
  // Takes the remote cache's credentials out of `env` and out of this process's environment, so
  // that nothing it starts inherits them. Throws InputError on a bad option or variable.
  Session(const SessionOptions& options, Environment& env);
  // Writes the trace and the report, also of a build that failed.
  ~Session();

  store::Store& store() { return store_; }
  engine::Engine& engine() { return engine_; }

  // Ends the progress display. For the last line: "in 12 s: 9 steps run, 3 cached, peak 1.1 GiB".
  // `elsewhere` are steps that other processes took for this command.
  std::string Finish(const engine::Totals& elsewhere = {});
  engine::Totals totals() const;

 private:
  double Elapsed() const;

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const fs::path trace_;
  const fs::path report_;
  store::Store store_;
  engine::Engine engine_;
  std::optional<ProgressDisplay> display_;
  engine::Totals elsewhere_;
};

}  // namespace kiln::cli
