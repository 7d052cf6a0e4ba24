#include "engine/pool.h"

#include <algorithm>
#include <chrono>

#include "base/children.h"
#include "base/error.h"
#include "base/interrupt.h"

namespace kiln::engine {

void Pool::StartJobs() {
  if (IsCancelled()) return;
  const double now = Now();
  for (const Scheduler::Id id : scheduler_.Admit(now)) {
    Lease* lease = leases_.at(id);
    lease->lane_ = 0;
    while (!lanes_.emplace(lease->lane_, lease).second) ++lease->lane_;
    lease->started_at_ = now;
    lease->wake_.notify_one();
  }
}

void Pool::Tick() {
  const std::lock_guard lock(mutex_);
  if (IsCancelled()) {
    for (const auto& [id, lease] : leases_) lease->Stop();
    return;
  }
  std::erase_if(speculative_, [&](Lease* lease) {
    if (lease->is_speculative_()) return false;
    scheduler_.Promote(lease->id_);
    return true;
  });
  for (const Scheduler::Id id : scheduler_.Evict(Now())) leases_.at(id)->Stop();
  StartJobs();
}

void Pool::Resize(int cores, std::uint64_t budget_bytes) {
  const std::lock_guard lock(mutex_);
  scheduler_.SetCores(cores);
  scheduler_.SetMemory(budget_bytes, 0);
}

void Pool::SetCancelled(bool cancelled) {
  cancelled_ = cancelled;
  Tick();
}

bool Pool::IsCancelled() const { return cancelled_ || InterruptRequested(); }

void Pool::ThrowIfCancelled() const {
  if (IsCancelled()) throw Interrupted();
}

std::vector<pid_t> Pool::Processes() const {
  const std::lock_guard lock(mutex_);
  std::vector<pid_t> pids;
  for (const auto& [lane, lease] : lanes_) {
    if (lease->pid_ != 0) pids.push_back(lease->pid_);
  }
  return pids;
}

void Pool::Observe(const std::map<pid_t, std::uint64_t>& used, std::uint64_t budget_bytes,
                   std::uint64_t overhead_bytes) {
  const std::lock_guard lock(mutex_);
  scheduler_.SetMemory(budget_bytes, overhead_bytes);
  for (const auto& [lane, lease] : lanes_) {
    const auto found = used.find(lease->pid_);
    if (found == used.end()) continue;
    scheduler_.Observe(lease->id_, found->second);
    lease->peak_bytes_ = std::max<std::uint64_t>(lease->peak_bytes_, found->second);
  }
}

Pool::Load Pool::load(double more_seconds) const {
  const std::lock_guard lock(mutex_);
  const auto oldest = std::ranges::min_element(
      lanes_, {}, [](const auto& entry) { return entry.second->started_at_; });
  return {lanes_.empty() ? "" : oldest->second->label_,
          scheduler_.SecondsLeft(Now(), more_seconds)};
}

Lease::Lease(Pool& pool, Demand demand, std::string label, std::function<bool()> is_speculative)
    : pool_(pool),
      demand_(std::move(demand)),
      label_(std::move(label)),
      is_speculative_(std::move(is_speculative)) {
  Demand asked = demand_;
  asked.speculative = is_speculative_();
  std::unique_lock lock(pool_.mutex_);
  pool_.ThrowIfCancelled();
  if (asked.speculative) pool_.speculative_.insert(this);
  id_ = pool_.scheduler_.Submit(std::move(asked), Now());
  pool_.leases_.emplace(id_, this);
  pool_.StartJobs();
  wake_.wait(lock, [&] { return lane_ >= 0 || stopped_; });
  if (lane_ >= 0) return;
  Leave();
  throw Interrupted();
}

Lease::~Lease() {
  const std::lock_guard lock(pool_.mutex_);
  Leave();
}

void Lease::Leave() {
  pool_.scheduler_.Remove(id_);
  pool_.leases_.erase(id_);
  pool_.lanes_.erase(lane_);
  pool_.speculative_.erase(this);
  pool_.StartJobs();
}

void Lease::Attach(pid_t pid) {
  const std::lock_guard lock(pool_.mutex_);
  pid_ = pid;
  if (stopped_) Stop();
}

void Lease::Stop() {
  stopped_ = true;
  if (pid_ != 0) children::Kill(pid_);
  wake_.notify_one();
}

}  // namespace kiln::engine
