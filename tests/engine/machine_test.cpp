#include "engine/machine.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

namespace kiln::engine {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

struct FakeMachine : testing::Test {
  const TempDir root;

  void SetUp() override {
    WriteFile(root / "proc/meminfo", "MemFree: 1 kB\nMemAvailable:   8388608 kB\n");
  }
  void Set(const std::string& file, const std::string& text) const {
    WriteFile(root / "sys/fs/cgroup" / file, text + "\n");
  }
  void Set(const std::string& file, std::uint64_t number) const {
    Set(file, std::to_string(number));
  }
};

TEST_F(FakeMachine, WithoutLimitsHasWhatIsAvailable) {
  WriteFile(root / "proc/self/cgroup", "4:memory:/\n0::/\n");
  Set("memory/memory.limit_in_bytes", "9223372036854771712");
  Set("memory.max", "max");
  Set("pids.max", "max");
  EXPECT_EQ(Machine(root.path()).FreeMemoryBytes(), 8192 * kMiB);
  EXPECT_GT(Machine(root.path()).StepsWithinProcessLimit(), 100'000);
}

TEST_F(FakeMachine, HonoursTheTightestV2AncestorAndCountsPageCacheAsFree) {
  WriteFile(root / "proc/self/cgroup", "0::/pod/a:b\n");
  Set("pod/memory.max", 1000 * kMiB);
  Set("pod/memory.current", 900 * kMiB);
  Set("pod/memory.stat", "anon 1\ninactive_file 524288000\nactive_file 104857600");
  Set("pod/a:b/memory.max", 4000 * kMiB);
  Set("pod/a:b/cpu.max", "50000 100000");
  Set("pod/a:b/pids.max", 100);
  Set("pod/a:b/pids.current", 36);
  const Machine machine(root.path());
  EXPECT_EQ(machine.FreeMemoryBytes(), 700 * kMiB);
  EXPECT_EQ(machine.Cores(), 1);
  EXPECT_EQ(machine.StepsWithinProcessLimit(), 4);
}

TEST_F(FakeMachine, FindsAV1ContainersOwnGroupMountedAtTheTop) {
  WriteFile(root / "proc/self/cgroup", "4:memory:/docker/ab\n2:cpu,cpuacct:/docker/ab\n");
  Set("memory/memory.limit_in_bytes", 1000 * kMiB);
  Set("memory/memory.usage_in_bytes", 300 * kMiB);
  Set("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 104857600");
  Set("cpu,cpuacct/cpu.cfs_quota_us", 100'000);
  Set("cpu,cpuacct/cpu.cfs_period_us", 100'000);
  EXPECT_EQ(Machine(root.path()).FreeMemoryBytes(), 800 * kMiB);
  EXPECT_EQ(Machine(root.path()).Cores(), 1);
}

TEST_F(FakeMachine, HonoursAffinity) {
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(Machine(root.path()).Cores(), 1);
  }).join();
}

}  // namespace
}  // namespace kiln::engine
