#include "toolchain/lock.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>

#include "base/hash.h"

namespace kiln::toolchain {
namespace {

using Mode = LockFile::Mode;

Pins SomePins() {
  return {{"torch", "2.11.0+cu130", "", {HashBytes("a").Hex(), HashBytes("b").Hex()}},
          {"gcc", "13.4", "https://example.org/a \"b\".conda", {HashBytes("c").Hex()}}};
}

Pins NeverResolve() { throw std::logic_error("resolved again"); }

TEST(LockFile, AnswersFromTheFileOnceARequestIsPinned) {
  const TempDir folder;
  LockFile(folder / "lock", Mode::kExtend).Pinned("a \\ request", SomePins);
  const Pins pins = LockFile(folder / "lock", Mode::kLocked).Pinned("a \\ request", NeverResolve);
  ASSERT_EQ(pins.size(), 2);
  EXPECT_EQ(pins[0].version, "2.11.0+cu130");
  EXPECT_EQ(pins[0].sha256, SomePins()[0].sha256);
  EXPECT_EQ(pins[1].url, SomePins()[1].url);
}

TEST(LockFile, RefusesANewRequestWhenLockedOrOffline) {
  const TempDir folder;
  for (const Mode mode : {Mode::kLocked, Mode::kOffline}) {
    EXPECT_THROW(LockFile(folder / "lock", mode).Pinned("new", NeverResolve), NotFetched);
  }
  EXPECT_FALSE(fs::exists(folder / "lock"));
}

TEST(LockFile, KeepsWhatAnotherBuildAdded) {
  const TempDir folder;
  LockFile first(folder / "lock", Mode::kExtend);
  LockFile(folder / "lock", Mode::kExtend).Pinned("theirs", SomePins);
  first.Pinned("ours", SomePins);
  EXPECT_EQ(LockFile(folder / "lock", Mode::kLocked).Pinned("theirs", NeverResolve).size(), 2);
}

TEST(LockFile, RefusesAPinThatWouldReadAsAnOption) {
  const TempDir folder;
  LockFile(folder / "lock", Mode::kExtend).Pinned("request", SomePins);
  WriteFile(folder / "lock", ReplaceAll(ReadFile(folder / "lock"), "\"torch\"", "\"-e .\""));
  EXPECT_THAT([&] { const LockFile lock(folder / "lock", Mode::kExtend); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("lock:8:")));
}

}  // namespace
}  // namespace kiln::toolchain
