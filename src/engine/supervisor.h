#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/process.h"

namespace kiln::engine {

// Reads the output of every running step and notices its end, all on one thread.
class Supervisor {
 public:
  Supervisor();
  Supervisor(const Supervisor&) = delete;
  ~Supervisor();

  // Calls `ended` on that thread once the process can be finished. It must be brief.
  void Watch(RunningProcess& process, std::function<void()> ended);

 private:
  struct Watched {
    RunningProcess* process;
    std::function<void()> ended;
  };
  void Serve();

  const Fd wake_;
  std::mutex mutex_;
  std::vector<Watched> added_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace kiln::engine
