#include "engine/scheduler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

namespace kiln::engine {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::uint64_t kGiB = 1 << 30;

// A job whose memory grows steadily to `real_bytes`, whatever was predicted.
struct PlayedJob {
  Demand demand;
  std::uint64_t real_bytes = demand.memory_bytes;
  int started = -1;
  int ended = -1;
};

struct Played {
  int seconds = 0;
  int stops = 0;
  std::size_t most_running = 0;
  std::uint64_t peak_when_shared = 0;  // While more than one job ran.
};

// Plays the jobs in ticks of 10 ms, queueing a stopped one again as the engine does.
Played Play(std::vector<PlayedJob>& jobs, int cores, std::uint64_t budget) {
  Scheduler scheduler(cores, budget);
  std::map<Scheduler::Id, PlayedJob*> waiting;
  std::map<Scheduler::Id, PlayedJob*> running;
  for (PlayedJob& job : jobs) waiting[scheduler.Submit(job.demand, 0)] = &job;
  Played played;
  for (int tick = 0; !waiting.empty() || !running.empty(); ++tick) {
    const double now = tick / 100.0;
    const auto part_done = [&](const PlayedJob& job) {
      return (tick - job.started) / 100.0 / job.demand.seconds;
    };
    const auto use = [&](const PlayedJob& job) {
      return static_cast<std::uint64_t>(static_cast<double>(job.real_bytes) *
                                        std::min(1.0, part_done(job)));
    };
    std::uint64_t total = 0;
    for (const auto& [id, job] : running) {
      scheduler.Observe(id, use(*job));
      total += use(*job);
    }
    if (running.size() > 1) played.peak_when_shared = std::max(played.peak_when_shared, total);
    for (const Scheduler::Id id : scheduler.Evict(now)) {
      PlayedJob* job = running.extract(id).mapped();
      scheduler.Remove(id);
      job->demand.memory_bytes = std::max(job->demand.memory_bytes, use(*job) * 3 / 2);
      waiting[scheduler.Submit(job->demand, now)] = job;
      ++played.stops;
    }
    std::erase_if(running, [&](const auto& entry) {
      if (part_done(*entry.second) < 1) return false;
      entry.second->ended = tick;
      scheduler.Remove(entry.first);
      return true;
    });
    for (const Scheduler::Id id : scheduler.Admit(now)) {
      running.insert(waiting.extract(id)).position->second->started = tick;
    }
    played.most_running = std::max(played.most_running, running.size());
    played.seconds = tick / 100;
    if (played.seconds > 5000) break;
  }
  EXPECT_TRUE(waiting.empty() && running.empty()) << "it never finished";
  return played;
}

TEST(Scheduler, StartsTheLongestPathFirst) {
  Scheduler scheduler(2, kGiB);
  scheduler.Submit({.seconds = 5}, 0);
  const auto short_but_awaited = scheduler.Submit({.seconds = 1, .seconds_after = 20}, 0);
  const auto long_one = scheduler.Submit({.seconds = 9}, 0);
  EXPECT_THAT(scheduler.Admit(0), ElementsAre(short_but_awaited, long_one));
  EXPECT_DOUBLE_EQ(scheduler.SecondsLeft(0, 0), 21);
  EXPECT_DOUBLE_EQ(scheduler.SecondsLeft(0, 85), 50);
}

TEST(Scheduler, OneArchitecturesLongLastStageHurriesTheEarlyStagesOfTheOthers) {
  Scheduler scheduler(1, kGiB);
  const auto unrelated = scheduler.Submit({.seconds = 20, .subject = "small.cu", .stage = 2}, 0);
  const auto cicc = scheduler.Submit({.seconds = 5, .subject = "large.cu", .stage = 2}, 0);
  const auto ptxas = scheduler.Submit({.seconds = 200, .subject = "large.cu", .stage = 3}, 0);
  const auto preprocess = scheduler.Submit({.seconds = 1, .subject = "large.cu", .stage = 0}, 0);
  for (const auto next : {preprocess, cicc, ptxas, unrelated}) {
    ASSERT_THAT(scheduler.Admit(0), ElementsAre(next));
    scheduler.Remove(next);
  }
}

TEST(Scheduler, UrgentWorkPassesLongerWork) {
  Scheduler scheduler(1, kGiB);
  scheduler.Submit({.seconds = 100}, 0);
  const auto urgent = scheduler.Submit({.seconds = 1, .urgent = true}, 0);
  EXPECT_THAT(scheduler.Admit(0), ElementsAre(urgent));
}

TEST(Scheduler, CountsMemoryAsWellAsCores) {
  std::vector<PlayedJob> jobs(12, {{.seconds = 2, .memory_bytes = 3 * kGiB}});
  const Played played = Play(jobs, 16, 11 * kGiB);
  EXPECT_EQ(played.most_running, 3U);
  EXPECT_EQ(played.stops, 0);
}

TEST(Scheduler, SurvivesJobsThatAllOutgrowTheirGuessAndLearnsFromThem) {
  std::vector<PlayedJob> jobs(
      40,
      {{.kind = "cicc", .seconds = 10, .memory_bytes = kGiB / 4, .guessed = true}, 2600ULL << 20});
  const Played played = Play(jobs, 8, 3500ULL << 20);
  EXPECT_LE(played.peak_when_shared, 3500ULL << 20);
  EXPECT_GT(played.stops, 0);
  EXPECT_LT(played.stops, 12) << "later jobs should not repeat the mistake";
}

TEST(Scheduler, FillsSpareCoresWithLightWorkWithoutDelayingHeavyWork) {
  std::vector<PlayedJob> jobs(3, {{.seconds = 20, .memory_bytes = 5 * kGiB}});
  jobs.resize(53, {{.seconds = 3, .memory_bytes = kGiB / 4}});
  EXPECT_EQ(Play(jobs, 8, 8 * kGiB).seconds, 60) << "the three heavy ones, back to back";
}

TEST(Scheduler, AStreamOfLightWorkCannotStarveAJobThatNeedsEverything) {
  Scheduler scheduler(4, 8 * kGiB);
  const auto first = scheduler.Submit({.seconds = 5, .memory_bytes = kGiB}, 0);
  scheduler.Admit(0);
  const auto heavy = scheduler.Submit({.seconds = 50, .memory_bytes = 20 * kGiB}, 0);
  const auto quick = scheduler.Submit({.seconds = 2, .memory_bytes = kGiB}, 0);
  scheduler.Submit({.seconds = 9, .memory_bytes = kGiB}, 0);
  EXPECT_THAT(scheduler.Admit(0), ElementsAre(quick));
  scheduler.Remove(quick);
  scheduler.Submit({.seconds = 2, .memory_bytes = kGiB}, 6);
  EXPECT_THAT(scheduler.Admit(6), IsEmpty()) << "the first is overdue and may end at any moment";
  scheduler.Remove(first);
  EXPECT_THAT(scheduler.Admit(7), ElementsAre(heavy));
}

TEST(Scheduler, MemoryOutsideTheJobsCountsAndTheOldestIsNeverStopped) {
  Scheduler scheduler(4, 4 * kGiB);
  std::vector<Scheduler::Id> ids(3);
  for (auto& id : ids) id = scheduler.Submit({.memory_bytes = kGiB}, 0);
  ASSERT_EQ(scheduler.Admit(0), ids);
  for (const auto id : ids) scheduler.Observe(id, kGiB);
  EXPECT_THAT(scheduler.Evict(1), IsEmpty());
  scheduler.SetMemory(4 * kGiB, kGiB);
  EXPECT_THAT(scheduler.Evict(1), ElementsAre(ids[2]));
  EXPECT_THAT(scheduler.Evict(1), IsEmpty()) << "its memory is on the way back";
  scheduler.SetMemory(kGiB / 2, kGiB);
  EXPECT_THAT(scheduler.Evict(1), ElementsAre(ids[1]));
}

TEST(Scheduler, SpeculativeWorkGoesLastUntilItIsWanted) {
  Scheduler scheduler(1, kGiB);
  const auto ahead = scheduler.Submit({.seconds = 99, .speculative = true}, 0);
  const auto wanted = scheduler.Submit({}, 0);
  EXPECT_THAT(scheduler.Admit(0), ElementsAre(wanted));
  scheduler.Remove(wanted);
  scheduler.Submit({}, 1);
  scheduler.Promote(ahead);
  EXPECT_THAT(scheduler.Admit(1), ElementsAre(ahead));
}

TEST(Scheduler, SpeculativeWorkIsStoppedOnceItHasKeptWantedWorkWaiting) {
  Scheduler scheduler(1, kGiB);
  const auto ahead = scheduler.Submit({.speculative = true}, 0);
  scheduler.Admit(0);
  scheduler.Submit({}, 3);
  EXPECT_THAT(scheduler.Evict(30), IsEmpty());
  EXPECT_THAT(scheduler.Evict(40), ElementsAre(ahead));
}

TEST(Scheduler, AnyMixFinishesWithinItsCoresAndBudget) {
  for (unsigned seed = 0; seed < 25; ++seed) {
    std::mt19937 random(seed);
    const auto between = [&](int low, int high) {
      return low + static_cast<int>(random() % (high - low + 1));
    };
    std::vector<PlayedJob> jobs(between(1, 20));
    for (PlayedJob& job : jobs) {
      job.demand = {.kind = std::to_string(between(0, 2)),
                    .seconds = 1.0 * between(2, 5),
                    .seconds_after = 1.0 * between(0, 9),
                    .memory_bytes = between(1, 40) * kGiB / 10,
                    .guessed = between(0, 1) == 0,
                    .speculative = between(0, 4) == 0};
      job.real_bytes = between(1, 50) * kGiB / 10;
    }
    const int cores = between(1, 8);
    const std::uint64_t budget = between(2, 12) * kGiB;
    const Played played = Play(jobs, cores, budget);
    EXPECT_LE(played.most_running, static_cast<std::size_t>(cores)) << seed;
    EXPECT_LE(played.peak_when_shared, budget) << seed;
  }
}

}  // namespace
}  // namespace kiln::engine
