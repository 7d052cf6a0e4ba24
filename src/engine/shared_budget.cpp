// Eight ranks that each compile a kernel would each take every core and all free memory. There is
// no daemon to ask, so each process keeps a claim in a table in shared memory, and before it starts
// a job it subtracts what the others claim. There are two pairs of bounds: the machine's cores and
// memory for all, and a -j or a --memory for those that were given the same value.
//
// With 4 cores, where A runs 3 jobs, B runs 1 and both have more waiting: when a job of A's ends, B
// comes first in line since it runs fewer. So A counts B's next job as started, and finds no room.
// The first in line waits only for jobs that are running, so all move forward.
//
// Nothing has to be given back. A process that is killed, or stopped with Ctrl-Z, no longer renews
// its claim, and the table's lock is taken from whoever holds it for too long.
#include "engine/shared_budget.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <optional>
#include <random>
#include <span>
#include <thread>
#include <tuple>

#include "base/children.h"
#include "base/clock.h"
#include "base/hash.h"
#include "engine/process_tree.h"

namespace kiln::engine {
namespace {

constexpr double kClaimSeconds = 3;  // How long a claim holds without being renewed.
// How long a process keeps its place in line, so that small builds end one by one, not all at last.
constexpr double kTurnSeconds = 10;

double MachineTime() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class TableLock {
 public:
  explicit TableLock(std::atomic<double>& locked_at) : locked_at_(locked_at) {
    for (;; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
      double seen = locked_at;
      own_ = MachineTime();
      if (own_ - seen > kClaimSeconds && locked_at.compare_exchange_strong(seen, own_)) return;
    }
  }
  TableLock(const TableLock&) = delete;
  ~TableLock() { locked_at_.compare_exchange_strong(own_, 0); }

 private:
  std::atomic<double>& locked_at_;
  double own_ = 0;
};

bool ShareCpus(const Claim& a, const Claim& b) {
  cpu_set_t both;
  CPU_AND(&both, &a.cpus, &b.cpus);
  return CPU_COUNT(&both) > 0;
}

bool WaitsAheadOf(const Claim& other, const Claim& own) {
  return other.usage.next_bytes != 0 && std::tie(other.usage.running, other.queued_at, other.pid) <
                                            std::tie(own.usage.running, own.queued_at, own.pid);
}

int CoresLeftFor(const Claim& own, const std::vector<Claim>& others) {
  int machine = std::max(own.cores, own.jobs);
  int taken = 0;
  int taken_of_jobs = 0;
  for (const Claim& other : others) {
    if (!ShareCpus(own, other)) continue;
    const int count =
        other.usage.running + (WaitsAheadOf(other, own) && !other.short_of_memory ? 1 : 0);
    machine = std::max({machine, other.cores, other.jobs});
    taken += count;
    if (other.jobs == own.jobs) taken_of_jobs += count;
  }
  return std::min(machine - taken, own.jobs - taken_of_jobs);
}

// One bound on memory, and what the others take of it.
struct MemoryBound {
  std::uint64_t bytes;
  std::uint64_t promised = 0;
  std::uint64_t in_use = 0;
  bool contested = false;
  bool older_job = false;
  bool younger_job = false;

  void Narrow(Share& share) const {
    if (!contested) return;
    share.to_start_bytes = std::min(share.to_start_bytes, bytes - std::min(bytes, promised));
    if (!older_job || younger_job) return;
    share.to_keep_bytes = std::min(share.to_keep_bytes, bytes - std::min(bytes, in_use));
  }
};

std::map<pid_t, pid_t> Ancestors() {
  std::map<pid_t, pid_t> ancestors;
  for (pid_t child = getpid(), parent = 0; (parent = ParentOf(child)) != 0; child = parent) {
    if (!ancestors.emplace(parent, child).second) break;
  }
  return ancestors;
}

fs::path TablePath(const fs::path& store_root) {
  std::error_code error;
  const Digest store = HashBytes(fs::weakly_canonical(store_root, error).native());
  return fmt::format("/dev/shm/torchkiln-budget-1-{}-{}", geteuid(), store.Hex().substr(0, 16));
}

}  // namespace

Share ShareOf(const Claim& own, const std::vector<Claim>& others, std::uint64_t reachable_bytes) {
  MemoryBound machine{reachable_bytes};
  MemoryBound limit{own.memory_limit};
  for (const Claim& other : others) {
    const Usage& usage = other.usage;
    const std::uint64_t next = WaitsAheadOf(other, own) ? usage.next_bytes : 0;
    const auto take = [&](MemoryBound& bound, std::uint64_t promised, std::uint64_t in_use) {
      bound.promised += promised + next;
      bound.in_use += in_use;
      bound.contested = bound.contested || usage.running > 0 || next > 0;
      if (!usage.youngest_since) return;
      (other.youngest_started_at < own.youngest_started_at ? bound.older_job : bound.younger_job) =
          true;
    };
    // What they use already is missing from what can be reached.
    take(machine, usage.held_bytes - std::min(usage.held_bytes, usage.used_bytes), 0);
    const bool busy = usage.running > 0 || usage.next_bytes > 0;
    if (busy && own.memory_limit != 0 && other.memory_limit == own.memory_limit) {
      take(limit, usage.overhead_bytes + usage.held_bytes, usage.overhead_bytes + usage.used_bytes);
    }
  }
  Share share{.cores = CoresLeftFor(own, others)};
  machine.Narrow(share);
  limit.Narrow(share);
  return share;
}

// All zeros at first. A change to it, or to Claim, needs a new number in TablePath.
struct SharedBudget::Table {
  struct Row {
    std::uint64_t id;
    double renewed_at;
    Claim claim;

    bool Holds(double now) const {
      const double age = now - renewed_at;
      return id != 0 && age < kClaimSeconds &&
             (age < kClaimSeconds / 10 || kill(claim.pid, 0) == 0);
    }
  };

  std::atomic<double> locked_at;
  std::atomic<bool> removed;  // By the last to leave. Who has it open yet must open it again.
  std::size_t count;
  std::array<Row, 1024> rows;

  std::span<Row> Used() { return std::span(rows).first(std::min(count, rows.size())); }

  // In a full table a process still yields to the others, but goes unseen.
  void Write(const Row& row) {
    const std::span<Row> used = Used();
    auto place = std::ranges::find(used, row.id, &Row::id);
    if (place == used.end()) {
      place =
          std::ranges::find_if(used, [&](const Row& old) { return !old.Holds(row.renewed_at); });
    }
    if (place != used.end()) {
      *place = row;
    } else if (count < rows.size()) {
      rows[count++] = row;
    }
  }
};

SharedBudget::SharedBudget(const fs::path& store_root, int cores, int jobs,
                           std::uint64_t memory_limit)
    : path_(TablePath(store_root)),
      id_((std::uint64_t{std::random_device()()} << 32) + getpid()),
      ancestors_(Ancestors()),
      claim_{.pid = getpid(), .cores = cores, .jobs = jobs, .memory_limit = memory_limit} {
  if (sched_getaffinity(0, sizeof claim_.cpus, &claim_.cpus) != 0) CPU_SET(0, &claim_.cpus);
  Open();
}

SharedBudget::~SharedBudget() {
  if (table_ == nullptr) return;
  {
    const TableLock lock(table_->locked_at);
    const double now = MachineTime();
    bool last = true;
    for (Table::Row& row : table_->Used()) {
      if (row.id == id_) row.id = 0;
      last = last && !row.Holds(now);
    }
    if (last && !table_->removed) {
      unlink(path_.c_str());
      table_->removed = true;
    }
  }
  Close();
}

void SharedBudget::Open() {
  const Fd file(open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || status.st_uid != geteuid() ||
      posix_fallocate(file.get(), 0, sizeof(Table)) != 0) {
    return;
  }
  void* mapped = mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapped != MAP_FAILED) table_ = static_cast<Table*>(mapped);
}

void SharedBudget::Close() {
  munmap(table_, sizeof(Table));
  table_ = nullptr;
}

void SharedBudget::UpdateClaim(const Scheduler& scheduler, double now) {
  const int ran = claim_.usage.running;
  claim_.command = children::Foreground();
  claim_.usage = scheduler.usage();
  claim_.youngest_started_at = now - Now() + claim_.usage.youngest_since.value_or(0);
  if (claim_.queued_at == 0 && claim_.usage.next_bytes != 0) claim_.queued_at = now;
  if (served_since_ == 0 && claim_.usage.running > ran) served_since_ = now;
  if (served_since_ != 0 && now - served_since_ > kTurnSeconds) {
    claim_.queued_at = claim_.usage.next_bytes != 0 ? now : 0;
    served_since_ = 0;
  }
}

bool SharedBudget::RunsInsideStepOf(const Claim& other) const {
  const auto ancestor = ancestors_.find(other.pid);
  return other.usage.running > 0 && ancestor != ancestors_.end() &&
         ancestor->second != other.command;
}

void SharedBudget::Decide(const Scheduler& scheduler,
                          const std::function<void(const Share&)>& decide) {
  std::optional<TableLock> lock;
  while (table_ != nullptr) {
    lock.emplace(table_->locked_at);
    if (!table_->removed) break;
    lock.reset();
    Close();
    Open();
  }
  if (table_ == nullptr) return decide({});

  const double now = MachineTime();
  std::vector<Claim> others;
  for (const Table::Row& row : table_->Used()) {
    if (row.id != id_ && row.Holds(now)) others.push_back(row.claim);
  }
  UpdateClaim(scheduler, now);
  Share share = ShareOf(claim_, others, reachable_);
  // A step that waits for us, such as a wrapper script that calls the launcher, lends us its place.
  if (std::ranges::any_of(others, [&](const Claim& other) { return RunsInsideStepOf(other); })) {
    share =
        claim_.usage.running == 0 ? Share{.cores = 1} : Share{share.cores, share.to_start_bytes};
  }
  decide(share);

  UpdateClaim(scheduler, now);
  const Usage& usage = claim_.usage;
  claim_.short_of_memory = !scheduler.NextFits(share);
  table_->Write({id_, now, claim_});
  const auto ahead = [&](const Claim& other) { return WaitsAheadOf(other, claim_); };
  is_next_ = usage.next_bytes != 0 && std::ranges::count_if(others, ahead) < claim_.cores;
}

}  // namespace kiln::engine
