#include <gtest/gtest.h>
#include <sys/stat.h>

#include <chrono>
#include <thread>
#include <vector>

#include "store/fixtures.h"
#include "store/store.h"

namespace kiln::store {
namespace {

constexpr int kSettledFiles = 20;
constexpr std::size_t kLargeFileBytes = 8 << 20;

// Files that are old enough to be remembered. Tests share them, since ageing takes real time.
const TempDir& Settled() {
  static const TempDir folder = [] {
    TempDir made;
    for (int i = 0; i < kSettledFiles; ++i) WriteFile(made / std::to_string(i), Noise(100, i));
    WriteFile(made / "large", std::string(kLargeFileBytes, 'x'));
    WriteFile(made / "edited", "before");
    std::this_thread::sleep_for(std::chrono::milliseconds(2100));
    return made;
  }();
  return folder;
}

std::uint64_t BytesReadSoFar() { return std::stoull(SplitAny(ReadFile("/proc/self/io")).at(1)); }

ino_t InodeOf(const fs::path& path) {
  struct stat status {};
  EXPECT_EQ(stat(path.c_str(), &status), 0);
  return status.st_ino;
}

TEST(FileDigest, IsOnlyForRegularFiles) {
  const TempDir root;
  Store store(root.path());
  WriteFile(root / "file", "text");
  fs::create_symlink("file", root / "link");
  mkfifo((root / "pipe").c_str(), 0600);
  EXPECT_EQ(store.FileDigest(root / "link"), HashBytes("text"));
  for (const char* name : {"missing", "pipe", "."})
    EXPECT_EQ(store.FileDigest(root / name), std::nullopt);
}

TEST(FileDigest, SeesEveryOneOfManyQuickEdits) {
  const TempDir root;
  Store store(root.path());
  for (unsigned edit = 0; edit < 200; ++edit) {
    WriteFile(root / "file", Noise(8, edit));
    ASSERT_EQ(store.FileDigest(root / "file"), HashBytes(Noise(8, edit)));
  }
}

TEST(FileDigest, SeesAnEditThatKeepsSizeAndDate) {
  const TempDir root;
  const fs::path file = Settled() / "edited";
  ASSERT_EQ(Store(root.path()).FileDigest(file), HashBytes("before"));
  const fs::file_time_type date = fs::last_write_time(file);
  WriteFile(file, "after!");
  fs::last_write_time(file, date);
  EXPECT_EQ(Store(root.path()).FileDigest(file), HashBytes("after!"));
}

TEST(FileDigest, ReadsAFileOnceAcrossThreadsAndRunsAndThenWritesNothing) {
  if (!fs::exists("/proc/self/io")) GTEST_SKIP() << "this kernel does not count reads";
  const TempDir root;
  const fs::path file = Settled() / "large";
  const Digest digest = HashFile(file);
  const std::uint64_t before = BytesReadSoFar();
  {
    Store store(root.path());
    std::vector<std::jthread> threads(8);
    for (auto& thread : threads)
      thread = std::jthread([&] { EXPECT_EQ(store.FileDigest(file), digest); });
  }
  const ino_t memo = InodeOf(root / "file-digests-1");
  EXPECT_EQ(Store(root.path()).FileDigest(file), digest);
  EXPECT_LT(BytesReadSoFar() - before, kLargeFileBytes * 3 / 2);
  EXPECT_EQ(InodeOf(root / "file-digests-1"), memo);
}

TEST(FileDigest, IsRightWhateverHappensToItsFile) {
  const TempDir root;
  const auto check_all = [&] {
    Store store(root.path());
    for (int i = 0; i < kSettledFiles; ++i) {
      ASSERT_EQ(store.FileDigest(Settled() / std::to_string(i)), HashBytes(Noise(100, i)));
    }
  };
  check_all();
  const std::string sound = ReadFile(root / "file-digests-1");
  for (std::size_t at = 0; at < sound.size(); at += 23) {
    std::string damaged = sound;
    damaged[at] = static_cast<char>(~damaged[at]);
    WriteFile(root / "file-digests-1", at % 3 == 0 ? sound.substr(0, at) : damaged);
    check_all();
  }
}

}  // namespace
}  // namespace kiln::store
