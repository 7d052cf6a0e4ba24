// A build has thousands of steps, and what they are is only found out on the way: whether a source
// must be compiled at all, what nvcc would run for it, whether a guard calls for a second attempt.
// So the graph grows as it runs, and a step that waits must cost a node, never a thread.
//
// A node runs a program, computes, or adds nodes. One compile goes like this:
//
//   command   adds: its manifest misses, so `build` stands in for it
//   build     adds, once it has a place: preprocess <- prune <- compile <- check
//   compile   adds: its input is now known, and not in the cache, so a program stands in for it
//   check     adds: a guard has tripped, so prune <- compile <- check follow once more
//
// A node has one state (Node::State), and every queue here or in a pool is a view of that:
//
//   inert -> waiting -> [blocked] -> [limited | queued] -> running -> succeeded, failed or skipped
//               ^------------------ for its stand-in --------'
//
// Its rank is the longest predicted path from its start to the end of a goal. In the example, with
// 1 s for preprocess and 5 s for compile, preprocess has 6 s, and starts before a 4 s link.
//
// Cores are given out once no node is about to add others, so that the step which follows one that
// just ended competes for its core; and on every tick, so that a slow lookup holds nothing up.
#include "engine/graph.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"

namespace kiln::engine {
namespace {

// With many cores, a command for many architectures keeps several busy, and each that is under way
// costs memory. So beyond this many places, more are given only as the pools run short of work.
constexpr int kPlacesAlwaysGiven = 64;

std::exception_ptr Cancellation() { return std::make_exception_ptr(Interrupted()); }

void AddFollowed(Node& node, const std::vector<std::uint64_t>& more) {
  if (more.empty()) return;
  node.follows.insert(node.follows.end(), more.begin(), more.end());
  std::ranges::sort(node.follows);
  node.follows.erase(std::unique(node.follows.begin(), node.follows.end()), node.follows.end());
}

}  // namespace

// Holds the lock for one change to the graph, and then moves on every node that it has freed.
class Graph::Update {
 public:
  explicit Update(Graph& graph) : graph_(graph), lock_(graph.mutex_) {}
  Update(const Update&) = delete;
  ~Update() {
    while (!graph_.movable_.empty()) {
      const NodePtr node = std::move(graph_.movable_.front());
      graph_.movable_.pop_front();
      graph_.Advance(node);
    }
    if (graph_.adding_ == 0) graph_.Admit();
    garbage_.swap(graph_.garbage_);
  }

 private:
  Graph& graph_;
  std::vector<std::shared_ptr<const void>> garbage_;  // Before the lock, so that it outlives it.
  std::lock_guard<std::mutex> lock_;
};

Graph::Graph(Workers& workers, Settings settings)
    : workers_(workers), settings_(std::move(settings)) {}

void Graph::Start(const AnyTask& goal, const std::shared_ptr<Group>& group,
                  std::function<void()> on_end) {
  const auto last = std::make_shared<Node>();
  last->needs = {goal.node()};
  last->has_stand_in = true;
  last->on_end = std::move(on_end);
  const Update update(*this);
  Want(last, group, {}, 0);
}

void Graph::Cancel(Group& group, bool kill_programs) {
  const Update update(*this);
  CancelNodes(group, kill_programs);
}

void Graph::CancelAll() {
  const Update update(*this);
  if (std::exchange(cancelled_, true)) return;
  for (const std::shared_ptr<Group>& group : groups_) CancelNodes(*group, true);
}

void Graph::Tick() {
  if (InterruptRequested()) CancelAll();
  const Update update(*this);
  for (Pool* pool : settings_.pools) pool->Evict();
  Admit();
}

Estimate Graph::remaining() const {
  const std::lock_guard lock(mutex_);
  return remaining_;
}

bool Graph::IsIdle() const {
  const std::lock_guard lock(mutex_);
  return groups_.empty();
}

void Graph::Want(const NodePtr& node, const std::shared_ptr<Group>& group,
                 const std::vector<std::uint64_t>& follows, double seconds_after) {
  if (node->state != Node::kInert) return Lengthen(*node, seconds_after);
  node->id = ++last_id_;
  node->group = group;
  node->follows = follows;
  node->seconds_after = seconds_after;
  if (group->unfinished.empty()) groups_.insert(group);
  group->unfinished.insert(node);
  remaining_.steps += node->estimate.steps;
  remaining_.seconds += node->estimate.seconds;
  WaitForNeeds(node);
}

void Graph::WaitForNeeds(const NodePtr& node) {
  node->state = Node::kWaiting;
  bool passed_on = false;
  for (const NodePtr& need : node->needs) {
    passed_on = passed_on || need->state == Node::kInert;
    Want(need, node->group, node->follows, node->seconds_after + node->estimate.seconds);
    if (need->has_ended()) continue;
    need->dependents.push_back(node);
    ++node->unfinished_needs;
  }
  if (passed_on) node->follows.clear();  // It follows them through that need.
  if (node->unfinished_needs == 0) movable_.push_back(node);
}

void Graph::Lengthen(Node& node, double seconds_after) {
  if (node.has_ended() || seconds_after <= node.seconds_after) return;
  NodePtr limited;
  if (node.state == Node::kLimited) limited = std::move(limited_.extract(RankOf(node)).mapped());
  node.seconds_after = seconds_after;
  if (limited) limited_.emplace(RankOf(node), limited);
  if (node.lease) node.lease->Rerank(seconds_after, node.group->speculative);
  for (const NodePtr& need : node.needs) Lengthen(*need, seconds_after + node.estimate.seconds);
}

void Graph::Promote(Group& group) {
  if (!group.speculative) return;
  for (const NodePtr& node : group.unfinished) {
    if (node->state == Node::kLimited) limited_.erase(RankOf(*node));
  }
  group.speculative = false;
  for (const NodePtr& node : group.unfinished) {
    if (node->state == Node::kLimited) limited_.emplace(RankOf(*node), node);
    if (node->lease) node->lease->Rerank(node->seconds_after, false);
    if (node->holds_place) {
      --speculative_places_;
      ++wanted_places_;
    }
  }
  // What it waits for is now wanted too.
  for (const NodePtr& node : group.unfinished) {
    if (node->state == Node::kBlocked) Promote(*keys_.at(*node->condition.key).holder->group);
  }
}

void Graph::CancelNodes(Group& group, bool kill_programs) {
  group.cancelled = true;
  for (const NodePtr& node : group.unfinished) {
    if (kill_programs && node->state == Node::kRunning && node->lease) node->lease->Stop();
    if (node->state == Node::kBlocked) {
      keys_.at(*node->condition.key).blocked.remove(node);
    } else if (node->state == Node::kLimited) {
      limited_.erase(RankOf(*node));
    } else if (node->state == Node::kQueued) {
      node->lease.reset();
      --queued_;
    } else {
      continue;
    }
    node->state = Node::kWaiting;
    movable_.push_back(node);
  }
}

bool Graph::IsCancelled(const Node& node) const { return cancelled_ || node.group->cancelled; }

Graph::Rank Graph::RankOf(const Node& node) {
  return {node.group->speculative, -(node.estimate.seconds + node.seconds_after), node.id};
}

// All that it needs has ended.
void Graph::Advance(const NodePtr& node) {
  for (const NodePtr& need : node->needs) AddFollowed(*node, need->follows);
  if (node->has_stand_in) {
    const Node& stand_in = *node->needs.front();
    node->value = stand_in.value;
    return End(node, stand_in.state, stand_in.exception);
  }
  if (IsCancelled(*node)) return End(node, Node::kSkipped, Cancellation());
  bool all_succeeded = true;
  for (const NodePtr& need : node->needs) {
    if (need->exception && node->condition.accepts != Condition::kAny) {
      return End(node, Node::kSkipped, need->exception);
    }
    all_succeeded = all_succeeded && need->state == Node::kSucceeded;
  }
  if (!all_succeeded && node->condition.accepts == Condition::kSuccess) {
    return End(node, Node::kSkipped);
  }
  if (!TakeKey(node)) return;
  if (!node->condition.limited) return Launch(node);
  node->state = Node::kLimited;
  limited_.emplace(RankOf(*node), node);
}

bool Graph::TakeKey(const NodePtr& node) {
  if (!node->condition.key || node->holds_key) return true;
  KeyHolders& key = keys_[*node->condition.key];
  if (!key.holder) {
    key.holder = node;
    return node->holds_key = true;
  }
  node->state = Node::kBlocked;
  if (node->group->speculative) {
    key.blocked.push_back(node);
  } else {
    key.blocked.push_front(node);
    Promote(*key.holder->group);
  }
  return false;
}

void Graph::Launch(const NodePtr& node) {
  if (!node->core_work) {
    node->state = Node::kRunning;
    ++adding_;
    return workers_.Post(Workers::kBookkeeping, [this, node] { Resolve(node, node->add); });
  }
  const CoreWork& work = *node->core_work;
  Demand demand = work.demand;
  demand.seconds_after = node->seconds_after;
  demand.speculative = node->group->speculative;
  node->state = Node::kQueued;
  ++queued_;
  node->lease = std::make_unique<Lease>(work.pool, demand, work.label, [this, node] {
    node->state = Node::kRunning;
    --queued_;
    workers_.Post(node->core_work->start ? Workers::kPrograms : Workers::kComputations,
                  [this, node] { RunOnCore(node); });
  });
}

// Speculative work never keeps out work that somebody waits for.
void Graph::Admit() {
  const int places = limited_.empty() ? 0 : settings_.places();
  while (!limited_.empty()) {
    const NodePtr node = limited_.begin()->second;
    const bool speculative = node->group->speculative;
    const int taken = wanted_places_ + (speculative ? speculative_places_ : 0);
    if (taken >= places || (taken >= kPlacesAlwaysGiven && queued_ + adding_ >= places / 8)) break;
    limited_.erase(limited_.begin());
    ++(speculative ? speculative_places_ : wanted_places_);
    node->holds_place = true;
    Launch(node);
  }
  for (Pool* pool : settings_.pools) pool->Admit();
}

void Graph::RunOnCore(const NodePtr& node) {
  const auto finish = [this, node] {
    Resolve(node, [&] { return node->core_work->finish({*node->lease, node->id, node->follows}); });
  };
  if (!node->core_work->start) return finish();
  // A copy, since the node may end before the call returns.
  const auto start = node->core_work->start;
  start(*node->lease, [this, finish] { workers_.Post(Workers::kPrograms, finish); });
}

// Runs the node's function, without the lock, and lets what it returns stand in for the node.
void Graph::Resolve(const NodePtr& node, const std::function<AnyTask()>& function) {
  AnyTask stand_in;
  std::exception_ptr exception;
  try {
    stand_in = function();
  } catch (...) {
    exception = std::current_exception();
  }
  const Update update(*this);
  if (node->core_work) {
    node->lease.reset();
    if (settings_.keep_edges) node->follows = {node->id};
  } else {
    --adding_;
  }
  if (exception) return End(node, Node::kFailed, exception);
  DropEstimate(*node);
  garbage_.insert(garbage_.end(), node->needs.begin(), node->needs.end());
  node->needs = {stand_in.node()};
  node->has_stand_in = true;
  WaitForNeeds(node);
}

void Graph::DropEstimate(Node& node) {
  remaining_.steps -= node.estimate.steps;
  remaining_.seconds -= node.estimate.seconds;
  node.estimate = {};
}

void Graph::End(const NodePtr& node, Node::State state, std::exception_ptr exception) {
  node->state = state;
  node->exception = std::move(exception);
  DropEstimate(*node);
  Group& group = *node->group;
  if (node->holds_place) --(group.speculative ? speculative_places_ : wanted_places_);
  if (node->holds_key) {
    const auto key = keys_.find(*node->condition.key);
    if (std::list<NodePtr>& blocked = key->second.blocked; blocked.empty()) {
      keys_.erase(key);
    } else {
      const NodePtr& next = key->second.holder = blocked.front();
      blocked.pop_front();
      next->holds_key = true;
      next->state = Node::kWaiting;
      AddFollowed(*next, node->follows);
      movable_.push_back(next);
    }
  }
  for (const NodePtr& dependent : std::exchange(node->dependents, {})) {
    if (--dependent->unfinished_needs == 0) movable_.push_back(dependent);
  }
  if (node->on_end) workers_.Post(Workers::kPrograms, std::exchange(node->on_end, nullptr));
  group.unfinished.erase(node);
  if (group.unfinished.empty()) groups_.erase(node->group);

  // Its function may own files and folders, which are not removed under the lock.
  const auto spent = std::make_shared<Node>();
  spent->needs.swap(node->needs);
  spent->add.swap(node->add);
  spent->core_work.swap(node->core_work);
  garbage_.insert(garbage_.end(), {spent, node});
}

}  // namespace kiln::engine
