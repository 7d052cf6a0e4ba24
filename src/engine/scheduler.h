#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace kiln::engine {

// What a job is expected to take.
struct Demand {
  std::string kind;
  double seconds = 1;
  double seconds_after = 0;
  std::uint64_t memory_bytes = 0;
  bool guessed = false;  // Not from history: scaled up when jobs of its kind outgrow their guesses.
  bool speculative = false;
  bool stoppable = true;
  bool alone = false;
  std::string subject;  // This and the next two are as in Work.
  int stage = 0;
  bool urgent = false;
};

// What other processes leave of the cores and the memory. Unlike its own budget, this can keep a
// scheduler from running even one job.
struct Share {
  int cores = std::numeric_limits<int>::max();
  std::uint64_t to_start_bytes = std::numeric_limits<std::uint64_t>::max();  // For predictions.
  std::uint64_t to_keep_bytes = std::numeric_limits<std::uint64_t>::max();   // For real use.
};

// What a scheduler takes, for those other processes.
struct Usage {
  int running = 0;
  std::uint64_t held_bytes = 0;  // Predicted for the running jobs.
  std::uint64_t used_bytes = 0;  // By those that are not being stopped.
  std::uint64_t overhead_bytes = 0;
  std::uint64_t next_bytes = 0;          // For a job that only its share holds back; else 0.
  std::optional<double> youngest_since;  // Of the jobs that could be stopped.
};

// Decides which jobs run. It has no threads, clock or processes, so tests and the simulation drive
// the same code as builds do.
//
// Jobs start longest path first, while there is a core and their predicted memory fits. When the
// first in line does not fit, later ones may pass it only if that does not delay it: either they
// end before its memory comes free, or there will be room for both (backfilling, as in Slurm).
// Predictions can be wrong, so real use is reported too, and near the budget the youngest job is
// told to stop. The oldest never is, and one job may always run, so a build always moves forward.
//
// A subject's chains, one for each GPU architecture, take about equally long. So when a late stage
// of one turns out long, the early stages of the others are taken to have as much ahead of them.
class Scheduler {
 public:
  using Id = std::uint64_t;

  Scheduler(int cores, std::uint64_t budget_bytes) : cores_(cores), budget_(budget_bytes) {}

  void SetCores(int cores) { cores_ = cores; }
  // `overhead_bytes` is in use outside the jobs and counts against the budget.
  void SetMemory(std::uint64_t budget_bytes, std::uint64_t overhead_bytes);
  Id Submit(Demand demand, double now);
  void Lengthen(Id id, double seconds_after);  // At least so much work now waits for it.
  void Promote(Id id);                         // No longer speculative.
  void Observe(Id id, std::uint64_t bytes);    // What a running job uses now.
  void Remove(Id id);                          // Finished, stopped or no longer wanted.

  // The jobs to start now.
  std::vector<Id> Admit(double now, const Share& share = {});
  // The jobs to stop now. Each keeps its core and memory until it is removed.
  std::vector<Id> Evict(double now, const Share& share = {});

  Usage usage() const;
  bool HasCoreAndWork() const { return !waiting_.empty() && std::ssize(running_) < cores_; }
  bool NextFits(const Share& share) const;  // Whether its memory does.

  // Until all that is known has run, with `more_seconds` of work that is yet to come.
  double SecondsLeft(double now, double more_seconds) const;

 private:
  struct Job {
    Demand demand;
    double since = 0;  // When it was submitted, then when it started.
    std::uint64_t used = 0;
    std::uint64_t peak = 0;
    bool stopping = false;
  };
  using Rank = std::tuple<bool, bool, double, Id>;
  // When the first in line can start, and the memory that will be left beside it.
  struct Reservation {
    double time;
    std::uint64_t spare;
  };

  Rank RankOf(Id id) const;
  void InheritPath(Id earlier, Id later);
  std::uint64_t Need(const Job& job) const;
  std::uint64_t Held() const;
  std::uint64_t Headroom() const;
  std::uint64_t Capacity(std::uint64_t budget) const;
  bool Fits(std::uint64_t held_with_it, const Share& share) const;
  Reservation Reserve(std::uint64_t need, std::uint64_t capacity, std::uint64_t held,
                      double now) const;
  bool IsStarvedBySpeculation(const Job& youngest, double now) const;

  int cores_;
  std::uint64_t budget_;
  std::uint64_t overhead_ = 0;
  Id next_id_ = 0;
  std::map<Id, Job> jobs_;
  std::set<Rank> waiting_;
  std::map<std::string, std::set<Id>> by_subject_;
  std::vector<Id> running_;                 // Oldest first.
  std::map<std::string, double> outgrown_;  // By kind: real memory over guessed.
};

}  // namespace kiln::engine
