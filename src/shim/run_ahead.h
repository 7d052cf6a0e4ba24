#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/hash.h"
#include "compile/request.h"

namespace kiln::shim {

// Compiles into the cache the calls that a build is expected to make. A wrong guess costs time and
// nothing else: the real call looks its result up like any other.
class RunAhead {
 public:
  // At most `width` guesses are in `run` at once. It must not throw.
  RunAhead(int width, std::function<void(const compile::Request&)> run);
  ~RunAhead() { Stop(); }

  void Add(compile::Request request);
  // The real call has come: its guess is dropped if it has not started, and no longer yields to
  // other work if it has.
  void Claim(const compile::Request& request);
  // Drops the guesses that have not started and waits for the others.
  void Stop();

 private:
  void Work();

  const int width_;
  const std::function<void(const compile::Request&)> run_;
  std::mutex mutex_;
  std::deque<compile::Request> waiting_;
  std::map<Digest, std::shared_ptr<std::atomic<bool>>> speculative_;  // Of every call seen.
  std::vector<std::thread> threads_;
  int working_ = 0;
  bool stopped_ = false;
};

}  // namespace kiln::shim
