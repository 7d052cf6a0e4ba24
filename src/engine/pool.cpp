#include "engine/pool.h"

#include <algorithm>
#include <utility>

#include "base/children.h"
#include "engine/shared_budget.h"

namespace kiln::engine {

void Pool::Decide(const std::function<void(const Share&)>& decide) {
  shared_ != nullptr ? shared_->Decide(scheduler_, decide) : decide({});
  freed_ = false;
}

void Pool::Admit() {
  const std::lock_guard lock(mutex_);
  if (freed_ || scheduler_.HasCoreAndWork()) Decide([this](const Share& share) { Grant(share); });
}

void Pool::Grant(const Share& share) {
  const double now = Now();
  for (const Scheduler::Id id : scheduler_.Admit(now, share)) {
    Lease* lease = leases_.at(id);
    lease->lane_ = 0;
    for (auto taken = lanes_.begin(); taken != lanes_.end() && taken->first == lease->lane_;
         ++taken) {
      ++lease->lane_;
    }
    lanes_.emplace(lease->lane_, lease);
    lease->started_at_ = now;
    lease->granted_();
  }
}

void Pool::Evict() {
  const std::lock_guard lock(mutex_);
  Decide([this](const Share& share) {
    for (const Scheduler::Id id : scheduler_.Evict(Now(), share)) leases_.at(id)->Kill();
  });
}

void Pool::Resize(int cores, std::uint64_t budget_bytes) {
  const std::lock_guard lock(mutex_);
  scheduler_.SetCores(cores);
  scheduler_.SetMemory(budget_bytes, 0);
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

Lease::Lease(Pool& pool, Demand demand, std::string label, std::function<void()> granted)
    : pool_(pool), label_(std::move(label)), granted_(std::move(granted)) {
  const std::lock_guard lock(pool_.mutex_);
  id_ = pool_.scheduler_.Submit(std::move(demand), asked_at_);
  pool_.leases_.emplace(id_, this);
}

Lease::~Lease() {
  const std::lock_guard lock(pool_.mutex_);
  pool_.scheduler_.Remove(id_);
  pool_.leases_.erase(id_);
  pool_.lanes_.erase(lane_);
  pool_.freed_ = true;
}

void Lease::Rerank(double seconds_after, bool speculative) {
  const std::lock_guard lock(pool_.mutex_);
  pool_.scheduler_.Lengthen(id_, seconds_after);
  if (!speculative) pool_.scheduler_.Promote(id_);
}

void Lease::Attach(pid_t pid) {
  const std::lock_guard lock(pool_.mutex_);
  pid_ = pid;
  if (stopped_) Kill();
}

void Lease::Stop() {
  const std::lock_guard lock(pool_.mutex_);
  Kill();
}

void Lease::Kill() {
  stopped_ = true;
  if (pid_ != 0) children::Kill(pid_);
}

}  // namespace kiln::engine
