#include "engine/workers.h"

#include <algorithm>
#include <system_error>
#include <utility>

namespace kiln::engine {

// The others mostly wait, for the disk or a remote cache.
Workers::Workers(int cores)
    : most_computing_(std::clamp(cores, 1, 32)),
      most_threads_(most_computing_ + std::clamp(4 * cores, 6, 32)) {
  threads_.emplace_back([this] { Serve(); });
}

Workers::~Workers() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::Post(Queue queue, std::function<void()> function) {
  const std::lock_guard lock(mutex_);
  queues_[queue].push_back(std::move(function));
  wake_.notify_one();
  std::size_t posted = 0;
  for (const auto& functions : queues_) posted += functions.size();
  if (posted <= idle_ || threads_.size() == most_threads_ || stopping_) return;
  try {
    threads_.emplace_back([this] { Serve(); });
  } catch (const std::system_error&) {
    return;  // Those that there are will get to it.
  }
}

void Workers::Serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    const bool may_compute = computing_ < most_computing_ && !queues_[kComputations].empty();
    const Queue queue = !queues_[kPrograms].empty() ? kPrograms
                        : may_compute               ? kComputations
                                                    : kBookkeeping;
    if (queues_[queue].empty()) {
      if (stopping_) return;
      ++idle_;
      wake_.wait(lock);
      --idle_;
      continue;
    }
    std::function<void()> function = std::move(queues_[queue].front());
    queues_[queue].pop_front();
    if (queue == kComputations) ++computing_;
    lock.unlock();
    std::exchange(function, nullptr)();
    lock.lock();
    if (queue == kComputations) --computing_;
  }
}

}  // namespace kiln::engine
