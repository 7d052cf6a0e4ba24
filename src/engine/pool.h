#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/clock.h"
#include "engine/scheduler.h"

namespace kiln::engine {

class Lease;
class SharedBudget;

// A Scheduler for many threads, with the processes that its jobs run. No call waits.
class Pool {
 public:
  Pool(int cores, std::uint64_t budget_bytes, SharedBudget* shared = nullptr)
      : scheduler_(cores, budget_bytes), shared_(shared) {}

  // Grants the leases for which there is room.
  void Admit();
  // Stops those that must make way.
  void Evict();
  void Resize(int cores, std::uint64_t budget_bytes);

  // The processes that leases have attached.
  std::vector<pid_t> Processes() const;
  // What their trees use now.
  void Observe(const std::map<pid_t, std::uint64_t>& used, std::uint64_t budget_bytes,
               std::uint64_t overhead_bytes);

  struct Load {
    std::string oldest;   // The label of the job that has run for longest.
    double seconds_left;  // With `more_seconds` of work that is yet to come.
  };
  Load load(double more_seconds) const;

 private:
  friend class Lease;
  void Decide(const std::function<void(const Share&)>& decide);
  void Grant(const Share& share);

  mutable std::mutex mutex_;
  Scheduler scheduler_;
  SharedBudget* const shared_;
  bool freed_ = false;  // A lease has ended, and the other processes do not know yet.
  std::map<Scheduler::Id, Lease*> leases_;
  std::map<int, Lease*> lanes_;
};

// A place in a pool's queue, and then a core and memory, for the object's lifetime.
class Lease {
 public:
  // Pool::Admit calls `granted`, which must not call the pool.
  Lease(Pool& pool, Demand demand, std::string label, std::function<void()> granted);
  Lease(const Lease&) = delete;
  ~Lease();

  void Rerank(double seconds_after, bool speculative);
  // Names the child whose memory counts as this lease's, and which is killed if it must stop.
  void Attach(pid_t pid);
  void Stop();

  bool stopped() const { return stopped_; }
  std::uint64_t peak_bytes() const { return peak_bytes_; }
  int lane() const { return lane_; }  // The lowest number that no other running lease had.
  double asked_at() const { return asked_at_; }

 private:
  friend class Pool;
  void Kill();

  Pool& pool_;
  const std::string label_;
  const std::function<void()> granted_;
  const double asked_at_ = Now();
  Scheduler::Id id_ = 0;
  int lane_ = -1;
  double started_at_ = 0;
  pid_t pid_ = 0;
  std::atomic<bool> stopped_ = false;
  std::atomic<std::uint64_t> peak_bytes_ = 0;
};

}  // namespace kiln::engine
