#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/interrupt.h"

namespace kiln {

void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& work) {
  constexpr std::size_t kMostThreads = 8;
  cpu_set_t allowed;
  const std::size_t cores =
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : kMostThreads;
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::map<std::size_t, std::exception_ptr> failures;
  const auto drain = [&] {
    for (std::size_t index = next++; index < count; index = next++) {
      try {
        ThrowIfInterrupted();
        work(index);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        failures[index] = std::current_exception();
      }
    }
  };
  std::vector<std::thread> threads;
  try {
    while (threads.size() + 1 < std::min({count, cores, kMostThreads})) threads.emplace_back(drain);
  } catch (const std::system_error&) {
    // A limit on threads only makes it slower.
  }
  drain();
  for (std::thread& thread : threads) thread.join();
  if (!failures.empty()) std::rethrow_exception(failures.begin()->second);
}

}  // namespace kiln
