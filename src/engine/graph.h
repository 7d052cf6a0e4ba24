#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <unordered_set>
#include <vector>

#include "engine/node.h"
#include "engine/workers.h"

namespace kiln::engine {

// Takes nodes through their states. Safe to call from any thread; no call waits for a node.
class Graph {
 public:
  struct Settings {
    std::vector<Pool*> pools;
    std::function<int()> places;  // How many limited nodes may be under way.
    bool keep_edges = false;      // For Turn::follows.
  };
  Graph(Workers& workers, Settings settings);

  // `on_end` is called on a worker once `goal` has ended, in whatever way.
  void Start(const AnyTask& goal, const std::shared_ptr<Group>& group,
             std::function<void()> on_end);
  // No more of its nodes start: they end with Interrupted, each once its needs have.
  void Cancel(Group& group, bool kill_programs);
  void CancelAll();  // Also what is started later.
  // Call often: notices Ctrl-C, and starts and stops work as memory allows.
  void Tick();

  // Of the nodes that have not ended. The seconds leave out those in a pool.
  Estimate remaining() const;
  bool IsIdle() const;

 private:
  using NodePtr = std::shared_ptr<Node>;
  using Rank = std::tuple<bool, double, std::uint64_t>;
  class Update;

  void Want(const NodePtr& node, const std::shared_ptr<Group>& group,
            const std::vector<std::uint64_t>& follows, double seconds_after);
  void WaitForNeeds(const NodePtr& node);
  void Lengthen(Node& node, double seconds_after);
  void Promote(Group& group);
  void CancelNodes(Group& group, bool kill_programs);

  void Advance(const NodePtr& node);
  bool TakeKey(const NodePtr& node);
  void Launch(const NodePtr& node);
  void Admit();
  void RunOnCore(const NodePtr& node);
  void Resolve(const NodePtr& node, const std::function<AnyTask()>& function);
  void End(const NodePtr& node, Node::State state, std::exception_ptr exception = nullptr);
  void DropEstimate(Node& node);
  bool IsCancelled(const Node& node) const;
  static Rank RankOf(const Node& node);

  // Those with one key. A list, since most have no others waiting.
  struct KeyHolders {
    NodePtr holder;
    std::list<NodePtr> blocked;
  };

  Workers& workers_;
  const Settings settings_;
  mutable std::mutex mutex_;
  std::uint64_t last_id_ = 0;
  std::unordered_set<std::shared_ptr<Group>> groups_;  // Those with unfinished nodes.
  std::deque<NodePtr> movable_;                        // Waiting, with nothing left to wait for.
  std::map<Digest, KeyHolders> keys_;
  std::map<Rank, NodePtr> limited_;
  int wanted_places_ = 0;
  int speculative_places_ = 0;
  int queued_ = 0;
  int adding_ = 0;  // Nodes whose functions are about to add others.
  Estimate remaining_;
  bool cancelled_ = false;
  std::vector<std::shared_ptr<const void>> garbage_;  // Destroyed once the lock is let go.
};

}  // namespace kiln::engine
