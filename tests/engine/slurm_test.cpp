#include <gmock/gmock.h>

#include "base/error.h"
#include "engine/slurm/allocation.h"
#include "engine/slurm/order.h"
#include "engine/slurm/worker.h"

namespace kiln::engine::slurm {
namespace {

Attempt Served(const Step& step) {
  const TempDir folder;
  WriteOrder(folder.path(), step);
  ServeOrder(folder.path());
  return ReadReply(folder.path()).value_or(Attempt{Attempt::kKilled});
}

Step CopyStep() {
  return {.argv = {"/bin/sh", "-c", "cat in >out; echo $A$B"},
          .env = {{"PATH", "/usr/bin:/bin"}, {"A", "1"}},
          .tool = {{"/bin/sh", HashFile("/bin/sh")}},
          .inputs = {{"in", Content::Of(std::string("a\0b", 3))}},
          .outputs = {"out"},
          .unkeyed_env = {{"B", "2"}}};
}

TEST(SlurmWorker, RunsAStepFromItsOrderAlone) {
  const Attempt attempt = Served(CopyStep());
  ASSERT_EQ(attempt.fate, Attempt::kFinished);
  EXPECT_EQ(attempt.result.out, "12\n");
  EXPECT_EQ(attempt.result.outputs.at("out").Read(), std::string("a\0b", 3));
}

TEST(SlurmWorker, DeclinesWhenItsToolIsAnother) {
  Step step = CopyStep();
  step.tool[0].second = HashBytes("another build of it");
  const Attempt attempt = Served(step);
  EXPECT_EQ(attempt.fate, Attempt::kDeclined);
  EXPECT_EQ(attempt.result.err, "/bin/sh differs there");
}

TEST(SlurmWorker, KeepsAStepConfined) {
  const TempDir outside;
  Step step = CopyStep();
  step.argv.back() += "; echo >" + ShellQuote((outside / "file").native());
  step.confinement = {.writable = {outside.path()}};
  EXPECT_FALSE(Served(step).result.ok());
  EXPECT_FALSE(fs::exists(outside / "file"));
}

TEST(SlurmWorker, RefusesADamagedOrder) {
  const TempDir folder;
  WriteOrder(folder.path(), CopyStep());
  fs::resize_file(folder / "order", 60);
  EXPECT_THROW(ServeOrder(folder.path()), Error);
}

TEST(SlurmAllocation, ReadsEachNodesShareOfAJob) {
  const std::vector<Node> groups = ParseJobNodes(
      "JobId=7 JobName=x\n   NumNodes=3 NumCPUs=12\n     Nodes=n[1-2] CPU_IDs=0-3,8 Mem=8000 "
      "GRES=\n"
      "     Nodes=big CPU_IDs=6-7 Mem=0 GRES=gpu:1(IDX:0)\n   MinCPUsNode=1\n");
  EXPECT_THAT(groups, testing::ElementsAre(testing::FieldsAre("n[1-2]", 5, 8000ULL << 20, true),
                                           testing::FieldsAre("big", 2, 0U, false)));
}

TEST(SlurmAllocation, SaysWhenSlurmIsMissing) {
  EXPECT_THROW(Allocation({}, {{"PATH", "/nonexistent"}}), InputError);
}

}  // namespace
}  // namespace kiln::engine::slurm
