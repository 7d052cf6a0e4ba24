#include "engine/node.h"

#include <stdexcept>
#include <utility>

namespace kiln::engine {

bool AnyTask::ok() const { return node_->state == Node::kSucceeded; }

bool AnyTask::has_value() const { return node_->value != nullptr; }

const void* AnyTask::value() const {
  if (node_->exception) std::rethrow_exception(node_->exception);
  if (!node_->value) throw std::logic_error("a node was asked for a value that it does not have");
  return node_->value.get();
}

AnyTask ValueNode(std::shared_ptr<const void> value, bool ok) {
  auto node = std::make_shared<Node>();
  node->state = ok ? Node::kSucceeded : Node::kFailed;
  node->value = std::move(value);
  return AnyTask(std::move(node));
}

AnyTask AddingNode(const Needs& needs, Condition condition, Estimate estimate,
                   std::function<AnyTask()> add) {
  auto node = std::make_shared<Node>();
  for (const AnyTask& need : needs) node->needs.push_back(need.node());
  node->condition = condition;
  node->estimate = estimate;
  node->add = std::move(add);
  return AnyTask(std::move(node));
}

AnyTask CoreNode(CoreWork work, int steps) {
  auto node = std::make_shared<Node>();
  node->estimate.steps = steps;  // Its pool counts the seconds.
  node->core_work = std::make_unique<CoreWork>(std::move(work));
  return AnyTask(std::move(node));
}

}  // namespace kiln::engine
