#include "engine/engine.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.h"
#include "base/ticker.h"
#include "engine/executor.h"
#include "engine/process_tree.h"

namespace kiln::engine {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

Step ShellStep(const std::string& script, const std::string& subject = "a.cu") {
  return {.work = {"sh", subject},
          .argv = {"/bin/sh", "-c", script},
          .env = {{"PATH", "/usr/bin:/bin"}},
          .tool = {{"/bin/sh", HashBytes("sh")}}};
}

Step UpperStep(const std::string& text) {
  Step step = ShellStep("tr a-z A-Z <in >out; echo warning >&2");
  step.inputs["in"] = Content::Of(text);
  step.outputs = {"out"};
  return step;
}

// Four children that each grow steadily to 20 MiB, as a compiler driver's do.
Step HogStep(int number) {
  Step step = ShellStep(
      "for child in 1 2 3 4; do for part in 1 2 3 4 5; do head -c 4M /dev/zero; sleep 0.05; done |"
      " tail >/dev/null & done; wait # " +
          std::to_string(number),
      std::to_string(number));
  step.work.guessed_memory_bytes = 1 << 20;
  return step;
}

StepResult RunStep(Engine& engine, const Step& step) { return engine.Wait(engine.Program(step)); }
StepResult RunStep(Engine&& engine, const Step& step) { return RunStep(engine, step); }

std::vector<StepResult> RunTogether(Engine& engine, const std::vector<Step>& steps) {
  std::vector<Task<StepResult>> tasks(steps.size());
  std::ranges::transform(steps, tasks.begin(),
                         [&](const Step& step) { return engine.Program(step); });
  engine.WaitForAll({tasks.begin(), tasks.end()});
  std::vector<StepResult> results(steps.size());
  std::ranges::transform(tasks, results.begin(), [](const auto& task) { return *task; });
  return results;
}

Strings Outcomes(Engine& engine) {
  Strings outcomes;
  for (const Span& span : engine.accounts().timeline().spans) outcomes.push_back(span.outcome);
  return outcomes;
}

bool Eventually(const std::function<bool()>& holds) {
  for (int tries = 0; tries < 2000 && !holds(); ++tries) std::this_thread::sleep_for(10ms);
  return holds();
}

struct EngineTest : testing::Test {
  const TempDir folder;
  store::Store store{folder / "store"};

  Engine Make(int jobs = 2, std::uint64_t memory = 0, std::shared_ptr<Executor> cluster = nullptr) {
    return {store, {jobs, memory, true, std::move(cluster)}};
  }
  std::string Quoted(const char* name) const { return ShellQuote((folder / name).native()); }
};

TEST_F(EngineTest, AClosedStepRunsOnceAndIsReplayedWithItsDiagnostics) {
  EXPECT_FALSE(RunStep(Make(), UpperStep("abc")).cached);
  Engine engine = Make();
  Step moved = UpperStep("abc");
  moved.tool[0].first = "/elsewhere/sh";
  moved.unkeyed_env["WHERE"] = "/elsewhere";
  const StepResult result = RunStep(engine, moved);
  EXPECT_TRUE(result.cached);
  EXPECT_EQ(result.outputs.at("out").Read(), "ABC");
  EXPECT_EQ(result.err, "warning\n");
  EXPECT_EQ(engine.totals().run, 0);
  EXPECT_EQ(engine.totals().cached, 1);
}

TEST_F(EngineTest, EachPartOfTheKeyCausesAMissThatNamesIt) {
  Engine engine = Make();
  Step step = UpperStep("abc");
  const auto reason = [&] {
    EXPECT_FALSE(RunStep(engine, step).cached);
    return engine.accounts().timeline().spans.back().reason;
  };
  EXPECT_EQ(reason(), "it has not run before");
  step.inputs["in"] = Content::Of("abd");
  EXPECT_EQ(reason(), "input in changed");
  step.argv.emplace_back("");
  EXPECT_EQ(reason(), "the arguments changed");
  step.env["LANG"] = "C";
  EXPECT_EQ(reason(), "variable LANG is new");
  step.tool[0].second = HashBytes("a newer sh");
  EXPECT_EQ(reason(), "the tool changed");
  step.outputs.emplace_back("in");
  EXPECT_EQ(reason(), "the list of outputs changed");
  RemoveTree(store.root() / "blob-1");
  EXPECT_EQ(reason(), "its result is no longer in the store");
}

TEST_F(EngineTest, FailuresAndOpenStepsAreNotCached) {
  Engine engine = Make();
  Step lacking = ShellStep("true");
  lacking.outputs = {"out"};
  Step open = ShellStep("echo x >>log");
  open.cwd = folder.path();
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(RunStep(engine, ShellStep("exit 3")).status, 3);
    EXPECT_THAT(RunStep(engine, lacking).err, HasSubstr("did not write out"));
    EXPECT_TRUE(RunStep(engine, open).ok());
  }
  EXPECT_EQ(engine.totals().run, 6);
  EXPECT_EQ(ReadFile(folder / "log"), "x\nx\n");
}

TEST_F(EngineTest, AClosedStepHasItsOwnFolderAndLinksNeverWriteToSources) {
  WriteFile(folder / "source/a.cu", "text\n");
  Step step = ShellStep(R"(cat _kiln/source/a.cu; case $(mktemp) in "$PWD"/*) echo inside;; esac)");
  step.links = {{"_kiln/source", folder / "source"}, {"_kiln/source/sub", "/"}, {"../up", "/"}};
  EXPECT_EQ(RunStep(Make(), step).out, "text\ninside\n");
  EXPECT_THAT(ListFiles(folder / "source"), ElementsAre("a.cu"));
  EXPECT_EQ(ListFiles(store.root() / "tmp").size(), 1U) << "only our lock";
}

TEST_F(EngineTest, EqualStepsInFlightRunOnce) {
  Engine engine = Make(4);
  const Step step = ShellStep("sleep 0.2; echo x >>" + Quoted("log") + "; echo done");
  for (const StepResult& result : RunTogether(engine, std::vector(20, step)))
    EXPECT_EQ(result.out, "done\n");
  EXPECT_EQ(ReadFile(folder / "log"), "x\n");
  EXPECT_EQ(engine.totals().cached, 19);
}

TEST_F(EngineTest, HundredsOfStepsShareTheCores) {
  Engine engine = Make(3);
  std::vector<Step> steps(200);
  for (std::size_t i = 0; i < steps.size(); ++i) steps[i] = ShellStep(fmt::format("echo {}", i));
  const std::vector<StepResult> results = RunTogether(engine, steps);
  for (std::size_t i = 0; i < steps.size(); ++i) EXPECT_EQ(results[i].out, fmt::format("{}\n", i));
  std::map<int, double> free_at;
  for (const Span& span : engine.accounts().timeline().spans)
    EXPECT_LE(std::exchange(free_at[span.lane], span.end), span.start);
  EXPECT_LE(free_at.size(), 3U);
  EXPECT_EQ(engine.progress().done, 200);
  EXPECT_EQ(engine.progress().total, 200);
}

TEST_F(EngineTest, HoldsTheBudgetOnAColdStoreAndNeedsNoStopsOnceItHasHistory) {
  for (const bool cold : {true, false}) {
    const std::uint64_t budget = MeasureProcess(getpid()).bytes + (210 << 20);
    std::vector<Step> steps = {HogStep(1), HogStep(2), HogStep(3), HogStep(4)};
    for (Step& step : steps) step.env["COLD"] = cold ? "1" : "0";
    std::atomic<std::uint64_t> peak = 0;
    Engine engine = Make(8, budget);
    const Ticker outside([&] {
      peak = std::max<std::uint64_t>(peak, ProcessTrees(true).Measure(getpid()).private_bytes);
      return 0.02;
    });
    for (const StepResult& result : RunTogether(engine, steps)) EXPECT_TRUE(result.ok());
    EXPECT_GT(peak, 60U << 20);
    EXPECT_LE(peak, budget);
    EXPECT_GT(engine.totals().peak_memory_bytes, 60U << 20);
    EXPECT_EQ(std::ranges::count(Outcomes(engine), "stopped") > 0, cold);
  }
}

TEST_F(EngineTest, MeasuresMemoryAndTimeThroughTheSandbox) {
  if (WhyNoSandbox()) GTEST_SKIP() << WhyNoSandbox().value_or("");
  Engine engine = Make();
  Step step = HogStep(1);
  step.confinement.emplace();
  ASSERT_TRUE(RunStep(engine, step).ok());
  EXPECT_GT(engine.accounts().timeline().spans.at(0).memory_bytes, 50U << 20);
  EXPECT_GT(engine.accounts().timeline().spans.at(0).cpu_seconds, 0.02);
}

TEST_F(EngineTest, MemoryOfOtherChildrenCounts) {
  Engine engine = Make();
  const std::uint64_t before = engine.totals().peak_memory_bytes;
  RunProcess(
      {.argv = {"sh", "-c", "{ head -c 60M /dev/zero; sleep 30; } | tail"},
       .should_stop = [&] { return engine.totals().peak_memory_bytes > before + (50 << 20); }});
  EXPECT_GT(engine.totals().peak_memory_bytes, before + (50 << 20));
}

TEST_F(EngineTest, AKilledStepIsTriedAgainAloneButOnlyOnce) {
  Engine engine = Make();
  RunTogether(engine, {ShellStep("sleep 0.2; mkdir " + Quoted("once") + " && kill -9 $$; true"),
                       ShellStep("sleep 0.7", "other")});
  const std::vector<Span> spans = engine.accounts().timeline().spans;
  ASSERT_THAT(Outcomes(engine), testing::UnorderedElementsAre("killed", "ran", "ran"));
  EXPECT_GE(spans[2].start, spans[1].end);
  EXPECT_THAT(RunStep(engine, ShellStep("kill -9 $$")).err, HasSubstr("killed twice"));
}

TEST_F(EngineTest, PredictsFromHistoryUnlessTheInputDiffersOrHistoryIsDamaged) {
  Engine engine = Make();
  Step step = ShellStep("sleep 0.1");
  step.work.guessed_seconds = 500;
  step.work.input_bytes = 1000;
  RunStep(engine, step);
  EXPECT_THAT(engine.PredictSeconds(step.work), testing::AllOf(testing::Ge(0.1), testing::Lt(100)));
  Work larger = step.work;
  larger.input_bytes = 9000;
  EXPECT_EQ(engine.PredictSeconds(larger), 500);
  for (const fs::path& file : ListFiles(store.root() / "history-1")) {
    fs::resize_file(store.root() / "history-1" / file, 40);
  }
  EXPECT_EQ(engine.PredictSeconds(step.work), 500);
}

TEST_F(EngineTest, CancellingAGroupKillsItsProgramsAndSparesThoseWhoShareThem) {
  Engine engine = Make(1);
  const Step step = ShellStep("mkdir " + Quoted("once") + " && sleep 100; echo done");
  const Task<StepResult> running = engine.Program(step);
  const Task<bool> waiting = Then({}, [&] {
    Eventually([&] { return fs::exists(folder / "once"); });  // So that the core is taken.
    return engine.Compute({}, []() -> bool { throw Error("it ran"); });
  });
  std::promise<void> ended;
  const auto group =
      engine.Start(Finally({running, waiting}, [] { return true; }), [&] { ended.set_value(); });
  ASSERT_TRUE(Eventually([&] { return fs::exists(folder / "once"); }));
  auto other = std::async([&] { return RunStep(engine, step); });
  ASSERT_TRUE(Eventually([&] { return engine.progress().total == 2; }));
  engine.Cancel(*group);
  ended.get_future().wait();
  EXPECT_THROW(*running, Interrupted);
  EXPECT_THROW(*waiting, Interrupted);
  EXPECT_EQ(other.get().out, "done\n");
}

TEST_F(EngineTest, ASpeculativeStepMovesUpWhenAnotherAsksForIt) {
  Engine engine = Make(1);
  Step wanted = ShellStep("echo long >>" + Quoted("log"), "long");
  wanted.work.guessed_seconds = 99;
  std::atomic<int> ended = 0;
  engine.Wait(engine.Compute({}, [&] {
    engine.Start(
        engine.Program(wanted), [&] { ++ended; }, true);
    for (const Step& step : {ShellStep("echo short >>" + Quoted("log")), wanted}) {
      std::this_thread::sleep_for(200ms);
      engine.Start(engine.Program(step), [&] { ++ended; });
    }
    std::this_thread::sleep_for(200ms);
    return true;
  }));
  ASSERT_TRUE(Eventually([&] { return ended == 3; }));
  EXPECT_EQ(ReadFile(folder / "log"), "long\nshort\n");
}

TEST_F(EngineTest, AHitNeedsNoCore) {
  Engine engine = Make(1);
  RunStep(engine, UpperStep("abc"));
  engine.Start(engine.Program(ShellStep("sleep 100")), [] {});
  ASSERT_TRUE(Eventually([&] { return engine.progress().current == "sh a.cu"; }));
  EXPECT_TRUE(RunStep(engine, UpperStep("abc")).cached);
  EXPECT_EQ(engine.progress().current, "sh a.cu");
}

TEST_F(EngineTest, RunningProgramsTakeNoThreads) {
  Engine engine = Make(150);
  for (int n = 0; n < 150; ++n) {
    Step step = ShellStep(fmt::format("touch {}/{}; exec sleep 100", Quoted("started"), n));
    step.work.guessed_memory_bytes = 1 << 20;
    MakeDirectories(folder / "started");
    engine.Start(engine.Program(step), [] {});
  }
  ASSERT_TRUE(Eventually([&] { return ListFolder(folder / "started").size() == 150; }));
  EXPECT_LT(ListFolder("/proc/self/task").size(), 75U);
}

TEST_F(EngineTest, FilesBetweenNodesLieOnTheDiskUntilNoneNeedsThem) {
  Engine engine = Make();
  const auto working_files = [&] { return ListFiles(store.root() / "tmp").size() - 1; };
  std::optional<StepResult> result = RunStep(engine, UpperStep(std::string(5000, 'a')));
  EXPECT_TRUE(Eventually([&] { return working_files() == 1; }));
  EXPECT_EQ(result->outputs.at("out").Read(), std::string(5000, 'A'));
  result.reset();
  EXPECT_TRUE(Eventually([&] { return working_files() == 0; }));
}

struct FlakyCluster : Executor {
  std::vector<std::uint64_t> asked_bytes;
  bool has_room = false;

  Capacity capacity() const override { return {4, 1 << 30}; }
  bool Accepts(const Step& step, const Demand& /*demand*/) override { return !step.cwd; }
  std::optional<Launch> Prepare(const Step& /*step*/, const Demand& demand) override {
    if (!std::exchange(has_room, !has_room)) return std::nullopt;
    asked_bytes.push_back(demand.memory_bytes);
    return Launch{.collect = [](const ProcessResult& /*process*/, bool /*stopped*/) {
      return Attempt{Attempt::kKilled};
    }};
  }
};

TEST_F(EngineTest, AStepKilledOnAClusterGetsMoreMemoryAndThenRunsHere) {
  const auto cluster = std::make_shared<FlakyCluster>();
  Engine engine = Make(1, 0, cluster);
  EXPECT_EQ(RunStep(engine, UpperStep("abc")).outputs.at("out").Read(), "ABC");
  EXPECT_THAT(cluster->asked_bytes, ElementsAre(128 << 20, 256 << 20));
  EXPECT_EQ(engine.totals().run, 1);
}

TEST_F(EngineTest, TheTraceIsJsonWhateverANameHolds) {
  Engine engine = Make();
  RunStep(engine, ShellStep("true", "caf\xE9 \"x\".cu"));
  engine.Wait(engine.Compute({"prune", "b.cu", "sm_90"}, [] { return true; }));
  const nlohmann::json trace = nlohmann::json::parse(ToChromeTrace(engine.accounts().timeline()));
  Strings names;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event.at("ph") == "X") names.push_back(event.at("name"));
  }
  EXPECT_THAT(names, ElementsAre("sh caf\uFFFD \"x\".cu", "prune b.cu (sm_90)"));
}

}  // namespace
}  // namespace kiln::engine
