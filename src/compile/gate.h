#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>

#include "base/hash.h"

namespace kiln::compile {

// Limits how many commands are being worked on, since each holds megabytes of text, and lets only
// one of several equal commands in at a time, so that the others find its result.
class Gate {
 public:
  explicit Gate(int width) : width_(width) {}

  // Waits to enter, the longest command first, and leaves on destruction. A speculative command
  // never keeps out one that somebody waits for.
  class Pass {
   public:
    Pass(Gate& gate, const Digest& key, double seconds, const std::atomic<bool>* speculative);
    Pass(const Pass&) = delete;
    ~Pass();

   private:
    friend class Gate;
    bool IsSpeculative() const { return speculative_ != nullptr && *speculative_; }

    Gate& gate_;
    Digest key_;
    double seconds_;
    const std::atomic<bool>* speculative_;
    bool admitted_ = false;
    std::condition_variable wake_;
  };

 private:
  void Admit();

  int width_;
  std::mutex mutex_;
  std::list<Pass*> waiting_;
  std::list<Pass*> inside_;
};

}  // namespace kiln::compile
