#include "project/schedule.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "base/interrupt.h"

namespace kiln::project {
namespace {

// Each has a script or two that run outside the engine's count, often with Torch loaded.
constexpr std::size_t kMaxOpenBuilds = 16;

class BuildQueue {
 public:
  explicit BuildQueue(const std::vector<ScheduledBuild>& builds)
      : builds_(builds), states_(builds.size(), kWaiting) {}

  void Work() {
    while (const std::optional<std::size_t> next = Take()) {
      std::exception_ptr failure;
      try {
        ThrowIfInterrupted();
        builds_[*next].run();
      } catch (...) {
        failure = std::current_exception();
      }
      const std::lock_guard lock(mutex_);
      states_[*next] = kDone;
      if (!failure_) failure_ = failure;
      changed_.notify_all();
    }
  }

  void ThrowIfFailed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  enum State { kWaiting, kRunning, kDone };

  std::optional<std::size_t> Take() {
    const auto is_done = [&](std::size_t i) { return states_[i] == kDone; };
    std::unique_lock lock(mutex_);
    while (!failure_ && std::ranges::count(states_, kWaiting) != 0) {
      for (std::size_t i = 0; i < builds_.size(); ++i) {
        if (states_[i] != kWaiting || !std::ranges::all_of(builds_[i].needs, is_done)) continue;
        states_[i] = kRunning;
        return i;
      }
      changed_.wait(lock);
    }
    return std::nullopt;
  }

  const std::vector<ScheduledBuild>& builds_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<State> states_;
  std::exception_ptr failure_;
};

}  // namespace

void RunBuilds(const engine::Engine& engine, const std::vector<ScheduledBuild>& builds) {
  const std::size_t width =
      std::min({builds.size(), static_cast<std::size_t>(engine.jobs()), kMaxOpenBuilds});
  BuildQueue queue(builds);
  {
    std::vector<std::jthread> others;
    for (std::size_t i = 1; i < width; ++i) others.emplace_back([&] { queue.Work(); });
    queue.Work();
  }
  queue.ThrowIfFailed();
}

}  // namespace kiln::project
