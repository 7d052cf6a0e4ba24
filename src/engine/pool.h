#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "engine/scheduler.h"

namespace kiln::engine {

class Lease;

// A Scheduler for many threads. Each waiter sleeps on a condition of its own, so starting a job
// costs the same however many wait.
class Pool {
 public:
  Pool(int cores, std::uint64_t budget_bytes) : scheduler_(cores, budget_bytes) {}

  // Call often: notices Ctrl-C and work that is no longer speculative, and starts and stops jobs.
  void Tick();
  void Resize(int cores, std::uint64_t budget_bytes);
  // While set, as after Ctrl-C, every lease is stopped and no new one is given.
  void SetCancelled(bool cancelled);
  bool IsCancelled() const;
  void ThrowIfCancelled() const;

  // The processes that leases have attached.
  std::vector<pid_t> Processes() const;
  // What their trees use now, for the next Tick.
  void Observe(const std::map<pid_t, std::uint64_t>& used, std::uint64_t budget_bytes,
               std::uint64_t overhead_bytes);

  struct Load {
    std::string oldest;   // The label of the job that has run for longest.
    double seconds_left;  // With `more_seconds` of work that is yet to come.
  };
  Load load(double more_seconds) const;

 private:
  friend class Lease;
  void StartJobs();

  mutable std::mutex mutex_;
  Scheduler scheduler_;
  std::map<Scheduler::Id, Lease*> leases_;
  std::map<int, Lease*> lanes_;
  std::set<Lease*> speculative_;
  std::atomic<bool> cancelled_ = false;
};

// A core and memory in a pool, held for the object's lifetime.
class Lease {
 public:
  // Waits its turn, or throws Interrupted. `is_speculative` is polled until it says no.
  Lease(Pool& pool, Demand demand, std::string label, std::function<bool()> is_speculative);
  Lease(const Lease&) = delete;
  ~Lease();

  // Names the child whose memory counts as this lease's, and which is killed if it must stop.
  void Attach(pid_t pid);
  bool stopped() const { return stopped_; }
  const Demand& demand() const { return demand_; }
  std::uint64_t peak_bytes() const { return peak_bytes_; }
  int lane() const { return lane_; }  // The lowest number that no other running lease had.

 private:
  friend class Pool;
  void Stop();
  void Leave();

  Pool& pool_;
  const Demand demand_;
  const std::string label_;
  const std::function<bool()> is_speculative_;
  Scheduler::Id id_ = 0;
  std::condition_variable wake_;
  int lane_ = -1;
  double started_at_ = 0;
  pid_t pid_ = 0;
  std::atomic<bool> stopped_ = false;
  std::atomic<std::uint64_t> peak_bytes_ = 0;
};

}  // namespace kiln::engine
