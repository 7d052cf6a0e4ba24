#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace kiln::engine {

// The engine's threads: 64 at most, however many cores and nodes there are. Computations may never
// take them all, so a look in the cache does not wait for one.
class Workers {
 public:
  // In the order in which they are served.
  enum Queue { kPrograms, kComputations, kBookkeeping };

  explicit Workers(int cores);
  Workers(const Workers&) = delete;
  ~Workers();  // Does what has been posted first.

  void Post(Queue queue, std::function<void()> function);  // It must not throw.

 private:
  void Serve();

  const int most_computing_;
  const std::size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::array<std::deque<std::function<void()>>, 3> queues_;
  std::vector<std::thread> threads_;
  std::size_t idle_ = 0;
  int computing_ = 0;
  bool stopping_ = false;
};

}  // namespace kiln::engine
