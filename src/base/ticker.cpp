#include "base/ticker.h"

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace kiln {

Ticker::Ticker(std::function<double()> tick)
    : thread_([tick = std::move(tick)](const std::stop_token& stop) {
        std::mutex mutex;
        std::condition_variable_any sleep;
        std::unique_lock lock(mutex);
        while (!stop.stop_requested()) {
          sleep.wait_for(lock, stop, std::chrono::duration<double>(tick()), [] { return false; });
        }
      }) {}

}  // namespace kiln
