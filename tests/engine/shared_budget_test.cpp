#include "engine/shared_budget.h"

#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <vector>

namespace kiln::engine {
namespace {

constexpr std::uint64_t kGibibyte = std::uint64_t{1} << 30;

Claim ClaimOf(pid_t pid, int running, int cpu = 0) {
  Claim claim{.pid = pid, .cores = 4, .jobs = 4, .usage = {.running = running, .next_bytes = 1}};
  CPU_SET(cpu, &claim.cpus);
  return claim;
}

TEST(SharedBudget, AFreeCoreGoesToWhoRunsFewest) {
  EXPECT_EQ(ShareOf(ClaimOf(1, 2), {ClaimOf(2, 1)}, kGibibyte).cores, 2);
  EXPECT_EQ(ShareOf(ClaimOf(2, 1), {ClaimOf(1, 2)}, kGibibyte).cores, 2);
  EXPECT_EQ(ShareOf(ClaimOf(1, 2), {ClaimOf(2, 4, 1)}, kGibibyte).cores, 4);
}

TEST(SharedBudget, ALimitBindsOnlyThoseThatNameIt) {
  Claim small = ClaimOf(1, 0);
  Claim large = ClaimOf(2, 1);
  small.memory_limit = kGibibyte;
  large.usage.held_bytes = large.usage.used_bytes = 2 * kGibibyte;
  EXPECT_EQ(ShareOf(small, {large}, 9 * kGibibyte).to_start_bytes, 9 * kGibibyte);
  large.memory_limit = kGibibyte;
  EXPECT_EQ(ShareOf(small, {large}, 9 * kGibibyte).to_start_bytes, 0U);
}

TEST(SharedBudget, AnyMixOfProcessesFinishesWithinTheBudget) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    const TempDir store;
    struct Process {
      std::unique_ptr<SharedBudget> shared;
      Scheduler scheduler{4, 8 * kGibibyte};
      std::vector<Scheduler::Id> running;
    };
    std::vector<Process> processes(2 + random() % 7);
    int left = 0;
    for (Process& process : processes) {
      process.shared = std::make_unique<SharedBudget>(store.path(), 4, 4, 8 * kGibibyte);
      process.shared->SetReachable(100 * kGibibyte);
      for (unsigned count = 1 + random() % 5; count > 0; --count, ++left) {
        process.scheduler.Submit({.memory_bytes = (1 + random() % 10) * kGibibyte}, 0);
      }
    }
    for (int round = 0; left > 0; ++round) {
      ASSERT_LT(round, 5000) << "seed " << seed;
      Process& process = processes[random() % processes.size()];
      if (!process.running.empty() && random() % 3 == 0) {
        process.scheduler.Remove(process.running.back());
        process.running.pop_back();
        --left;
      }
      process.shared->Decide(process.scheduler, [&](const Share& share) {
        for (const auto id : process.scheduler.Admit(round, share)) process.running.push_back(id);
      });
      Usage all;
      for (const Process& each : processes) {
        all.running += each.scheduler.usage().running;
        all.held_bytes += each.scheduler.usage().held_bytes;
      }
      ASSERT_LE(all.running, 4) << "seed " << seed;
      ASSERT_TRUE(all.running <= 1 || all.held_bytes <= 8 * kGibibyte) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace kiln::engine
