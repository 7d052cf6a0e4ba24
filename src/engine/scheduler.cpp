#include "engine/scheduler.h"

#include <algorithm>
#include <optional>

namespace kiln::engine {
namespace {

constexpr double kPatienceSeconds = 30;
// How many jobs that do not fit are passed over in search of one that does. It keeps the cost of a
// decision the same however many wait.
constexpr int kBackfillDepth = 128;

std::uint64_t SaturatingMinus(std::uint64_t a, std::uint64_t b) { return a - std::min(a, b); }

// A job that is still growing will need more than it has.
std::uint64_t WithGrowth(std::uint64_t bytes) { return bytes + bytes / 8; }

}  // namespace

void Scheduler::SetMemory(std::uint64_t budget_bytes, std::uint64_t overhead_bytes) {
  budget_ = budget_bytes;
  overhead_ = overhead_bytes;
}

Scheduler::Rank Scheduler::RankOf(Id id) const {
  const Demand& demand = jobs_.at(id).demand;
  return {demand.speculative, !demand.urgent, -(demand.seconds + demand.seconds_after), id};
}

void Scheduler::InheritPath(Id earlier, Id later) {
  const Demand& ahead = jobs_.at(later).demand;
  if (jobs_.at(earlier).demand.stage >= ahead.stage || !waiting_.contains(RankOf(earlier))) return;
  Lengthen(earlier, ahead.seconds + ahead.seconds_after);
}

void Scheduler::Lengthen(Id id, double seconds_after) {
  Demand& demand = jobs_.at(id).demand;
  if (seconds_after <= demand.seconds_after) return;
  const bool was_waiting = waiting_.erase(RankOf(id)) > 0;
  demand.seconds_after = seconds_after;
  if (was_waiting) waiting_.insert(RankOf(id));
}

Scheduler::Id Scheduler::Submit(Demand demand, double now) {
  const Id id = next_id_++;
  std::set<Id>& related = by_subject_[demand.subject];
  jobs_.emplace(id, Job{std::move(demand), now});
  waiting_.insert(RankOf(id));
  for (const Id other : related) InheritPath(id, other);
  for (const Id other : related) InheritPath(other, id);
  if (!jobs_.at(id).demand.subject.empty()) related.insert(id);
  return id;
}

void Scheduler::Promote(Id id) {
  const bool was_waiting = waiting_.erase(RankOf(id)) > 0;
  jobs_.at(id).demand.speculative = false;
  if (was_waiting) waiting_.insert(RankOf(id));
}

void Scheduler::Observe(Id id, std::uint64_t bytes) {
  Job& job = jobs_.at(id);
  job.used = bytes;
  job.peak = std::max(job.peak, bytes);
  const std::uint64_t guess = job.demand.memory_bytes;
  if (!job.demand.guessed || guess == 0 || job.peak <= guess) return;
  double& ratio = outgrown_[job.demand.kind];
  ratio = std::max(ratio, static_cast<double>(WithGrowth(job.peak)) / static_cast<double>(guess));
}

void Scheduler::Remove(Id id) {
  const Job& job = jobs_.at(id);
  const bool ran = waiting_.erase(RankOf(id)) == 0;
  if (ran) std::erase(running_, id);
  // One outlier must not hold back its whole kind for the rest of the build.
  const auto ratio = outgrown_.find(job.demand.kind);
  if (ran && !job.stopping && job.demand.guessed && ratio != outgrown_.end() &&
      job.peak < Need(job) / 2) {
    ratio->second = std::max(1.0, ratio->second / 2);
  }
  std::set<Id>& related = by_subject_[job.demand.subject];
  related.erase(id);
  if (related.empty()) by_subject_.erase(job.demand.subject);
  jobs_.erase(id);
}

std::uint64_t Scheduler::Need(const Job& job) const {
  if (job.demand.alone) return budget_;
  auto predicted = static_cast<double>(job.demand.memory_bytes);
  if (const auto ratio = outgrown_.find(job.demand.kind);
      job.demand.guessed && ratio != outgrown_.end()) {
    predicted *= ratio->second;
  }
  return std::max(static_cast<std::uint64_t>(predicted), WithGrowth(job.used));
}

// What the running jobs can add between two looks at them, and while one is being stopped.
std::uint64_t Scheduler::Headroom() const {
  return std::min<std::uint64_t>(budget_ / 8, (96 + 32 * running_.size()) << 20);
}

Scheduler::Reservation Scheduler::Reserve(std::uint64_t need, std::uint64_t capacity,
                                          std::uint64_t held, double now) const {
  std::vector<std::pair<double, std::uint64_t>> ends;
  for (const Id id : running_) {
    const Job& job = jobs_.at(id);
    ends.emplace_back(std::max(now, job.since + job.demand.seconds), Need(job));
  }
  std::ranges::sort(ends);
  double time = now;
  for (const auto& [end, bytes] : ends) {
    if (held + need <= capacity) break;
    time = end;
    held -= bytes;
  }
  return {time, SaturatingMinus(capacity, held + need)};
}

std::uint64_t Scheduler::Held() const {
  std::uint64_t held = 0;
  for (const Id id : running_) held += Need(jobs_.at(id));
  return held;
}

std::uint64_t Scheduler::Capacity(std::uint64_t budget) const {
  return SaturatingMinus(budget, overhead_ + Headroom());
}

bool Scheduler::Fits(std::uint64_t held_with_it, const Share& share) const {
  return (running_.empty() || held_with_it <= Capacity(budget_)) &&
         held_with_it <= Capacity(share.to_start_bytes);
}

bool Scheduler::NextFits(const Share& share) const {
  return HasCoreAndWork() && Fits(Held() + Need(jobs_.at(std::get<Id>(*waiting_.begin()))), share);
}

Usage Scheduler::usage() const {
  Usage usage{.running = static_cast<int>(running_.size()),
              .held_bytes = Held(),
              .overhead_bytes = overhead_};
  for (const Id id : running_) {
    const Job& job = jobs_.at(id);
    if (job.stopping) continue;
    usage.used_bytes += job.used;
    if (job.demand.stoppable) usage.youngest_since = job.since;
  }
  if (NextFits({})) {
    usage.next_bytes = std::max<std::uint64_t>(1, Need(jobs_.at(std::get<Id>(*waiting_.begin()))));
  }
  return usage;
}

std::vector<Scheduler::Id> Scheduler::Admit(double now, const Share& share) {
  std::vector<Id> started;
  if (!HasCoreAndWork()) return started;
  const int cores = std::min(cores_, share.cores);
  std::uint64_t held = Held();
  std::optional<Reservation> reserved;
  int passed = 0;
  for (auto at = waiting_.begin(); at != waiting_.end() && std::ssize(running_) < cores;) {
    const Id id = std::get<Id>(*at);
    Job& job = jobs_.at(id);
    const std::uint64_t capacity = Capacity(std::min(budget_, share.to_start_bytes));
    const std::uint64_t need = Need(job);
    const bool fits = Fits(held + need, share);
    const bool in_the_way = reserved && now + job.demand.seconds > reserved->time;
    if (!fits || (in_the_way && need > reserved->spare)) {
      if (!reserved) reserved = Reserve(need, capacity, held, now);
      if (++passed == kBackfillDepth) break;
      ++at;
      continue;
    }
    if (in_the_way) reserved->spare -= need;
    held += need;
    job.since = now;
    running_.push_back(id);
    started.push_back(id);
    at = waiting_.erase(at);
  }
  return started;
}

// Speculative work is usually asked for in the end, so stopping it wastes its time. It is stopped
// only once nothing else runs and wanted work has waited long, and about as long as would be lost.
bool Scheduler::IsStarvedBySpeculation(const Job& youngest, double now) const {
  if (waiting_.empty()) return false;
  const Job& first = jobs_.at(std::get<Id>(*waiting_.begin()));
  const auto merely_ahead = [&](Id id) {
    return jobs_.at(id).demand.speculative && !jobs_.at(id).stopping;
  };
  return !first.demand.speculative && std::ranges::all_of(running_, merely_ahead) &&
         now - first.since > std::max(kPatienceSeconds, (now - youngest.since) / 2);
}

std::vector<Scheduler::Id> Scheduler::Evict(double now, const Share& share) {
  std::uint64_t used = overhead_;
  std::vector<Id> candidates;  // The last is the first to go.
  for (const Id id : running_) {
    const Job& job = jobs_.at(id);
    if (job.stopping) continue;
    used += job.used;
    if (job.demand.stoppable) candidates.push_back(id);
  }
  std::stable_partition(candidates.begin(), candidates.end(),
                        [&](Id id) { return !jobs_.at(id).demand.speculative; });
  std::vector<Id> stopped;
  while (!candidates.empty()) {
    Job& job = jobs_.at(candidates.back());
    const bool pressed = (candidates.size() > 1 && used + Headroom() > budget_) ||
                         (stopped.empty() && used + Headroom() > share.to_keep_bytes);
    if (!pressed && !IsStarvedBySpeculation(job, now)) break;
    job.stopping = true;
    used -= job.used;
    stopped.push_back(candidates.back());
    candidates.pop_back();
  }
  return stopped;
}

double Scheduler::SecondsLeft(double now, double more_seconds) const {
  double work = std::max(0.0, more_seconds);
  double longest = 0;
  for (const auto& [id, job] : jobs_) {
    const double spent = waiting_.contains(RankOf(id)) ? 0 : now - job.since;
    // A job that is overdue is given a quarter as long again.
    const double left = std::max(job.demand.seconds - spent, spent / 4);
    work += left;
    longest = std::max(longest, left + job.demand.seconds_after);
  }
  return std::max(longest, work / std::max(1, cores_));
}

}  // namespace kiln::engine
