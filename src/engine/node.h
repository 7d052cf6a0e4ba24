#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "engine/pool.h"
#include "engine/task.h"

// The graph's data. Only the engine includes this: all else has task.h.
namespace kiln::engine {

// Nodes that are cancelled, or promoted, together. The graph's lock guards it.
struct Group {
  bool speculative = false;  // Nobody waits for it yet, so it yields to all other work.
  bool cancelled = false;
  std::unordered_set<std::shared_ptr<Node>> unfinished;
};

// A node's time on a core.
struct Turn {
  Lease& lease;
  std::uint64_t id;
  const std::vector<std::uint64_t>& follows;  // The turns that it had to wait for.
};

// What a node that runs a program or computes does with its core.
struct CoreWork {
  Pool& pool;
  Demand demand;
  std::string label;
  // Starts the program, and sees that `ended` is called. Empty for a computation. Must not throw.
  std::function<void(Lease&, std::function<void()> ended)> start;
  // Computes, or gathers what the program left. Returns what stands in for the node.
  std::function<AnyTask(const Turn&)> finish;
};

struct Node {
  enum State {
    kInert,    // Nothing has asked for it.
    kWaiting,  // For its needs, or for the node that stands in for it.
    kBlocked,  // By another with its key.
    kLimited,  // For one of the places that limited nodes share.
    kQueued,   // For a core and memory.
    kRunning,
    kSucceeded,
    kFailed,
    kSkipped,
  };
  bool has_ended() const { return state >= kSucceeded; }

  // What it is: one of `add` and `core_work` is set.
  std::vector<std::shared_ptr<Node>> needs;
  Condition condition;
  Estimate estimate;
  std::function<AnyTask()> add;
  std::unique_ptr<CoreWork> core_work;

  // Where it stands.
  State state = kInert;
  std::uint64_t id = 0;
  std::shared_ptr<Group> group;
  std::vector<std::shared_ptr<Node>> dependents;
  int unfinished_needs = 0;
  double seconds_after = 0;  // The longest path from its end to that of a goal.
  bool has_stand_in = false;
  bool holds_key = false;
  bool holds_place = false;
  std::unique_ptr<Lease> lease;
  std::vector<std::uint64_t> follows;
  std::function<void()> on_end;

  // How it ended.
  std::shared_ptr<const void> value;
  std::exception_ptr exception;
};

AnyTask CoreNode(CoreWork work, int steps);

}  // namespace kiln::engine
