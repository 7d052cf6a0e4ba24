#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "base/text.h"

namespace kiln::engine::slurm {

// What to ask Slurm for. Empty or 0: the cluster's default.
struct JobRequest {
  std::string partition;
  std::string account;
  int nodes = 0;
  std::string time;
};

struct Node {
  std::string name;  // From ParseJobNodes, a list such as "n[1-4]" of nodes that are alike.
  int cores = 0;
  std::uint64_t memory_bytes = 0;
  bool memory_is_allotted = false;  // Else Slurm does not count memory, and this is what is free.
};

// From the output of `scontrol -d show job`.
std::vector<Node> ParseJobNodes(std::string_view description);

// The Slurm job that we run in, or else one of our own, which ends with this object or this
// process.
class Allocation {
 public:
  // Takes nothing yet. Throws InputError if Slurm is missing or would refuse the request.
  Allocation(const JobRequest& request, const Environment& env);
  Allocation(const Allocation&) = delete;
  ~Allocation();

  // Waits in Slurm's queue if need be. Throws Error.
  std::vector<Node> Obtain(const std::function<bool()>& should_stop);

  const std::string& job_id() const { return job_id_; }
  // For Slurm's commands: ours, without the settings that an enclosing job passes to its steps.
  const Environment& env() const { return env_; }

 private:
  Strings Ask(const Strings& argv) const;
  void Allocate(const std::function<bool()>& should_stop);

  Environment env_;
  std::string job_id_;
  Strings options_;
  Strings release_;  // The command that ends our own job; empty while there is none.
};

}  // namespace kiln::engine::slurm
