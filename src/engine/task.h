#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/hash.h"

// How to describe work as a graph. A Task is a node together with the type of its value. Making one
// runs nothing: a node is inert until Engine::Start is given it, or a node that needs it.
//
//   Task<StepResult> text = engine.Program(preprocess);
//   Task<StepResult> object = Then({text}, [=] { return engine.Program(Compile(*text)); });
//   Task<int> status = Finally({object}, [=] { return object.ok() ? 0 : 1; });
//
// The functions given to Then and its kin run on the engine's threads, so they must not wait for
// other nodes. They return a value, or a task that then stands in for theirs: that is how a retry
// or a split adds nodes. A node never ends before all that it needs has ended, even when it is
// cancelled, and keeps its function until then. So what the last node's function owns, all the
// nodes before it may refer to.
namespace kiln::engine {

struct Node;

class AnyTask {
 public:
  AnyTask() = default;
  explicit AnyTask(std::shared_ptr<Node> node) : node_(std::move(node)) {}

  explicit operator bool() const { return node_ != nullptr; }
  // These two are for a node that has ended. One that failed, as a program with a status other
  // than 0, has a value. One that threw, or was skipped because of its needs, has none.
  bool ok() const;
  bool has_value() const;

  const std::shared_ptr<Node>& node() const { return node_; }

 protected:
  const void* value() const;  // Throws what the node threw.

 private:
  std::shared_ptr<Node> node_;
};

template <typename T>
class Task : public AnyTask {
 public:
  Task() = default;
  explicit Task(AnyTask task) : AnyTask(std::move(task)) {}

  const T& operator*() const { return *static_cast<const T*>(value()); }
  const T* operator->() const { return &**this; }
};

using Needs = std::vector<AnyTask>;

// What the nodes that a function will add are expected to take. It ranks the nodes before them, and
// counts towards the progress line.
struct Estimate {
  int steps = 0;
  double seconds = 0;
};

// When a node's function runs.
struct Condition {
  enum Outcomes { kSuccess, kNoException, kAny };
  Outcomes accepts = kSuccess;  // Of its needs. Otherwise it is skipped.
  std::optional<Digest> key;    // See Exclusive.
  bool limited = false;         // See Limited.
};

AnyTask ValueNode(std::shared_ptr<const void> value, bool ok);
AnyTask AddingNode(const Needs& needs, Condition condition, Estimate estimate,
                   std::function<AnyTask()> add);

// A node that has ended already.
template <typename T>
Task<T> Ready(T value, bool ok = true) {
  return Task<T>(ValueNode(std::make_shared<const T>(std::move(value)), ok));
}

template <typename T>
Task<T> AsTask(Task<T> task) {
  return task;
}

template <typename T>
Task<T> AsTask(T value) {
  return Ready(std::move(value));
}

template <typename Function>
using TaskOf = decltype(AsTask(std::declval<Function&>()()));

template <typename Function>
TaskOf<Function> When(const Needs& needs, Condition condition, Estimate estimate,
                      Function function) {
  return TaskOf<Function>(AddingNode(
      needs, condition, estimate,
      [function = std::move(function)]() mutable -> AnyTask { return AsTask(function()); }));
}

// Runs once its needs have succeeded.
template <typename Function>
TaskOf<Function> Then(const Needs& needs, Function function, Estimate estimate = {}) {
  return When(needs, {}, estimate, std::move(function));
}

// Also if some have failed or were skipped. An exception in one is passed on instead.
template <typename Function>
TaskOf<Function> Finally(const Needs& needs, Function function) {
  return When(needs, {Condition::kNoException}, {}, std::move(function));
}

// Stands for `task`, or if that throws an Exception, for what `handle` makes of it.
template <typename Exception, typename T, typename Function>
Task<T> Catch(Task<T> task, Function handle) {
  return When({task}, {Condition::kAny}, {}, [task, handle = std::move(handle)]() -> Task<T> {
    try {
      if (!task.has_value()) *task;
    } catch (const Exception& exception) {
      return AsTask(handle(exception));
    }
    return task;
  });
}

// Of the nodes with one key, one at a time is under way, along with the nodes that it adds. The
// function looks in a cache first, so equal work that is asked for twice is done once.
template <typename Function>
TaskOf<Function> Exclusive(const Digest& key, Function function, Estimate estimate = {}) {
  return When({}, {.key = key}, estimate, std::move(function));
}

// Only about twice as many of these as there are cores are under way at once, the longest first, as
// in a pool of ninja's. Without that, every source would be preprocessed before any was compiled,
// and all their texts would lie on the disk together. Never nest one in another.
template <typename Function>
TaskOf<Function> Limited(Function function, Estimate estimate) {
  return When({}, {.limited = true}, estimate, std::move(function));
}

}  // namespace kiln::engine
