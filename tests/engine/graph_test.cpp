#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <mutex>
#include <random>
#include <thread>

#include "base/error.h"
#include "engine/engine.h"

namespace kiln::engine {
namespace {

struct GraphTest : testing::Test {
  const TempDir folder;
  store::Store store{folder / "store"};
  std::mutex mutex;
  Strings order;

  Task<bool> Named(Engine& engine, const std::string& name, double seconds) {
    return engine.Compute({.kind = name, .guessed_seconds = seconds}, [this, name] {
      const std::lock_guard lock(mutex);
      order.push_back(name);
      return true;
    });
  }
};

TEST_F(GraphTest, TheLongestPathStartsFirstAndKeepsItsCore) {
  Engine engine(store, {.jobs = 1});
  const Task<bool> lone = Named(engine, "lone", 4);
  const Task<bool> first = Named(engine, "first", 1);
  const Task<bool> second = Then({first}, [&] { return Named(engine, "second", 5); }, {1, 5});
  engine.Wait(Then({lone, second}, [] { return true; }));
  ASSERT_EQ(order.size(), 3U);
  EXPECT_EQ(order[0], "first");
}

TEST_F(GraphTest, AFailureSkipsWhatNeedsItAndAnExceptionTravelsUntilCaught) {
  Engine engine(store, {});
  const Task<int> failed = Then({}, [] { return Ready(7, false); });
  const Task<int> skipped = Then({failed}, [] { return 1; });
  EXPECT_EQ(engine.Wait(Finally({skipped}, [=] { return skipped.has_value() ? 0 : *failed; })), 7);

  const Task<int> thrown = Then({}, []() -> int { throw InputError("bad"); });
  const Task<int> after = Finally({thrown}, [] { return 1; });
  EXPECT_THROW(engine.Wait(Catch<Interrupted>(after, [](const auto&) { return 2; })), InputError);
  EXPECT_EQ(engine.Wait(Catch<Error>(after, [](const Error&) { return 3; })), 3);
}

TEST_F(GraphTest, ANodeThatNothingNeedsNeverRuns) {
  Engine engine(store, {});
  const Task<bool> unused = Named(engine, "unused", 1);
  engine.Wait(Named(engine, "used", 1));
  EXPECT_THAT(order, testing::ElementsAre("used"));
}

TEST_F(GraphTest, AllThatIsKnownCountsTowardsTheTimeLeft) {
  Engine engine(store, {.jobs = 2});
  std::promise<void> go;
  const std::shared_future<void> gone = go.get_future().share();
  const Task<bool> held =
      engine.Compute({.guessed_seconds = 0}, [gone] { return gone.wait(), true; });
  Needs later;
  for (int n = 0; n < 100; ++n) later.push_back(Then({held}, [] { return true; }, {3, 10}));
  engine.Start(Then(later, [] { return true; }), [] {});
  EXPECT_EQ(engine.progress().total, 300);
  EXPECT_NEAR(engine.progress().seconds_left, 500, 5);
  engine.accounts().ExpectAfterSteps(40);
  engine.accounts().ExpectAfterSteps(20);
  EXPECT_NEAR(engine.progress().seconds_left, 540, 5);
  go.set_value();
}

TEST_F(GraphTest, ManyCoresAreFilledWithNoMoreCommandsThanItTakes) {
  constexpr int kCores = 256;
  for (const int width : {1, 8}) {
    Engine engine(store, {.jobs = kCores});
    std::promise<void> go;
    const std::shared_future<void> gone = go.get_future().share();
    std::atomic<int> begun = 0;
    const auto command = [&] {
      Needs steps;
      for (int n = 0; n < width; ++n) {
        steps.push_back(
            engine.Compute({.guessed_memory_bytes = 1}, [gone] { return gone.wait(), true; }));
      }
      ++begun;
      return Then(steps, [] { return true; });
    };
    Needs commands;
    for (int n = 0; n < 3 * kCores; ++n) commands.push_back(Limited(command, {1, 1}));
    std::promise<void> ended;
    engine.Start(Then(commands, [] { return true; }), [&] { ended.set_value(); });
    while (begun * width < engine.jobs()) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    EXPECT_LE(begun, kCores / width + kCores / 2) << width;
    go.set_value();
    ended.get_future().wait();
    EXPECT_EQ(begun, 3 * kCores);
  }
}

TEST_F(GraphTest, TheTimelineHasTheEdgesThroughAddedNodes) {
  Engine engine(store, {.keep_timeline = true});
  const Task<bool> a = Named(engine, "a", 1);
  const Task<bool> b = Named(engine, "b", 1);
  const Task<bool> c = Then({a}, [&] { return Then({}, [&] { return Named(engine, "c", 1); }); });
  engine.Wait(Then({b, c}, [&] { return Named(engine, "d", 1); }));
  std::map<std::uint64_t, std::string> names;
  std::map<std::string, Strings> follows;
  for (const Span& span : engine.accounts().timeline().spans) {
    names[span.id] = span.work.kind;
    for (const std::uint64_t id : span.follows) follows[span.work.kind].push_back(names.at(id));
  }
  EXPECT_EQ(follows, (std::map<std::string, Strings>{{"c", {"a"}}, {"d", {"b", "c"}}}));
}

constexpr int kGraphCores = 2;

// Counts how many are inside at once.
struct Occupancy {
  std::atomic<int> now = 0;
  std::atomic<bool> exceeded = false;

  void Enter(int most) {
    if (++now > most) exceeded = true;
  }
};

// A random graph of computations that add, throw and fail. Each checks that its needs have ended.
Task<int> RandomGraph(Engine& engine, std::mt19937& random, Occupancy& cores) {
  std::vector<Task<int>> nodes;
  for (int count = 1 + static_cast<int>(random() % 12); count > 0; --count) {
    Needs needs;
    std::ranges::copy_if(nodes, std::back_inserter(needs),
                         [&](auto&) { return random() % 3 == 0; });
    const auto compute = [&engine, &cores, needs, kind = random() % 30] {
      EXPECT_TRUE(std::ranges::all_of(needs, &AnyTask::ok));
      return engine.Compute({}, [&cores, kind] {
        cores.Enter(kGraphCores);
        --cores.now;
        if (kind == 0) throw Error("planted");
        return Ready(1, kind != 1);
      });
    };
    nodes.push_back(Then(needs, compute, {1, static_cast<double>(random() % 9)}));
  }
  return Finally({nodes.begin(), nodes.end()}, [] { return 0; });
}

TEST_F(GraphTest, AnyMixOfGoalsEndsWithinItsLimitsWhateverIsCancelled) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    Occupancy cores, wanted_places;
    std::array<Occupancy, 5> keys;
    std::vector<std::promise<void>> ended(40);
    Engine engine(store, {.jobs = kGraphCores});
    std::vector<std::shared_ptr<Group>> groups;
    for (std::promise<void>& promise : ended) {
      const std::size_t key = random() % 8;
      const bool speculative = random() % 4 == 0;
      const auto limited = [&, key, speculative, inner = random()] {
        std::mt19937 own(inner);
        if (key < keys.size()) keys[key].Enter(1);
        if (!speculative) wanted_places.Enter(2 * kGraphCores + 2);
        return When({RandomGraph(engine, own, cores)}, {Condition::kAny}, {},
                    [&, key, speculative] {
                      if (key < keys.size()) --keys[key].now;
                      if (!speculative) --wanted_places.now;
                      return 0;
                    });
      };
      const bool cancelled = key >= keys.size() && speculative;
      const Digest digest = HashBytes(std::to_string(key < keys.size() ? key : 10 + random() % 6));
      const auto goal = Exclusive(digest, [=] { return Limited(limited, {1, 1}); });
      const auto group = engine.Start(
          goal, [&promise] { promise.set_value(); }, speculative);
      if (cancelled) groups.push_back(group);
      if (groups.empty() || random() % 4 != 0) continue;
      engine.Cancel(*groups[random() % groups.size()]);
    }
    for (std::promise<void>& promise : ended) promise.get_future().wait();
    EXPECT_FALSE(cores.exceeded || wanted_places.exceeded) << seed;
    for (const Occupancy& key : keys) EXPECT_FALSE(key.exceeded) << seed;
    EXPECT_EQ(engine.progress().total, 0) << seed;
  }
}

}  // namespace
}  // namespace kiln::engine
