#include "engine/supervisor.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/clock.h"
#include "base/error.h"

namespace kiln::engine {

Supervisor::Supervisor() : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wake_) ThrowSystemError("cannot create an event descriptor");
  thread_ = std::thread([this] { Serve(); });
}

Supervisor::~Supervisor() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  eventfd_write(wake_.get(), 1);
  thread_.join();
}

void Supervisor::Watch(RunningProcess& process, std::function<void()> ended) {
  const std::lock_guard lock(mutex_);
  added_.push_back({&process, std::move(ended)});
  eventfd_write(wake_.get(), 1);
}

void Supervisor::Serve() {
  constexpr std::size_t kEach = RunningProcess::kEvents;
  std::vector<Watched> watched;
  std::vector<pollfd> events;
  double round_due = 0;
  for (;;) {
    events.clear();
    int milliseconds = -1;
    for (const Watched& one : watched) {
      std::ranges::copy(one.process->Events(), std::back_inserter(events));
      const int pause = one.process->PauseMilliseconds();
      milliseconds = milliseconds < 0 ? pause : std::min(milliseconds, pause);
    }
    events.push_back({wake_.get(), POLLIN, 0});
    poll(events.data(), events.size(), milliseconds);

    // Now and then the silent ones too: they may have a time limit, or no event for their end.
    const bool all = Now() >= round_due;
    if (all) round_due = Now() + milliseconds / 1000.0;
    for (std::size_t i = 0; i < watched.size(); ++i) {
      const auto first = events.begin() + static_cast<std::ptrdiff_t>(i * kEach);
      if (!all && std::none_of(first, first + kEach, [](pollfd at) { return at.revents != 0; }))
        continue;
      if (watched[i].process->Advance()) continue;
      watched[i].process = nullptr;
      watched[i].ended();
    }
    std::erase_if(watched, [](const Watched& one) { return one.process == nullptr; });

    eventfd_t count = 0;
    eventfd_read(wake_.get(), &count);
    const std::lock_guard lock(mutex_);
    if (stopping_) return;
    std::ranges::move(added_, std::back_inserter(watched));
    added_.clear();
  }
}

}  // namespace kiln::engine
