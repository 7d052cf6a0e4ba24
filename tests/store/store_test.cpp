#include "store/store.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/file_lock.h"
#include "store/entry.h"
#include "store/fields.h"
#include "store/fixtures.h"
#include "store/upkeep.h"

namespace kiln::store {
namespace {

void SetAge(const fs::path& path, std::time_t seconds) {
  const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, {std::time(nullptr) - seconds, 0}}};
  ASSERT_EQ(utimensat(AT_FDCWD, path.c_str(), times.data(), 0), 0);
}

TEST(Store, KeepsBlobsAndRecordsAcrossRuns) {
  const TempDir root;
  const Strings contents = {"", "x", Noise(100'000, 1), std::string(40 << 20, 'a')};
  for (const std::string& content : contents) {
    Store store(root.path());
    store.PutRecord(kSharedTable, store.PutBlob(content), content.substr(0, 1000));
  }
  Store store(root.path());
  for (const std::string& content : contents) {
    const Digest digest = HashBytes(content);
    EXPECT_TRUE(store.GetBlob(digest) == content);
    EXPECT_EQ(store.GetRecord(kSharedTable, digest), content.substr(0, 1000));
    EXPECT_EQ(store.GetRecord(kPrivateTable, digest), std::nullopt);
  }
  EXPECT_LT(TakeInventory(root.path()).total.bytes, 1U << 20) << "blobs are compressed";
}

TEST(Store, AnEntryCutOrAlteredAnywhereIsAMissOrStillRight) {
  const std::string content = "some text, some text, and some more text";
  for (const EntryName& name : {BlobName(content), RecordName("key")}) {
    const std::string file = EncodeEntry(name, content);
    ASSERT_EQ(DecodeEntry(name, file), content);
    EXPECT_EQ(DecodeEntry(name, file + "x"), std::nullopt);
    for (std::size_t at = 0; at < file.size(); ++at) {
      EXPECT_EQ(DecodeEntry(name, file.substr(0, at)), std::nullopt) << at;
      for (int bit = 0; bit < 8; ++bit) {
        std::string altered = file;
        altered[at] = static_cast<char>(altered[at] ^ (1 << bit));
        EXPECT_EQ(DecodeEntry(name, altered).value_or(content), content) << at;
      }
    }
  }
}

TEST(Store, ARecordDoesNotPassUnderAnotherKeyOrTable) {
  const std::string file = EncodeEntry(RecordName("a"), "content");
  EXPECT_EQ(DecodeEntry(RecordName("b"), file), std::nullopt);
  EXPECT_EQ(DecodeEntry({"other-1", HashBytes("a")}, file), std::nullopt);
}

TEST(Store, PuttingABlobAgainMendsIt) {
  const TempDir root;
  Store store(root.path());
  const Digest digest = store.PutBlob("content");
  const fs::path path = root / BlobName("content").Path();
  WriteFile(path, "rubbish");
  store.PutBlob("content");
  EXPECT_EQ(store.GetBlob(digest), "content");
  fs::remove(path);
  WriteFile(path / "a folder in its place", "");
  store.PutBlob("content");
  EXPECT_EQ(store.GetBlob(digest), "content");
}

TEST(Store, OneThatCannotBeWrittenWarnsOnceAndStillGivesScratch) {
  const TempDir parent;
  WriteFile(parent / "file", "");
  testing::internal::CaptureStderr();
  {
    Store store(parent / "file/store");
    EXPECT_EQ(store.GetBlob(store.PutBlob("a")), std::nullopt);
    store.PutRecord(kSharedTable, Digest(), "b");
    const TempDir scratch = store.MakeScratch();
    WriteFile(scratch / "work", "fine");
  }
  EXPECT_EQ(CapturedWarnings(), 1);
}

TEST(Store, AWriteThatRunsOutOfSpaceLeavesNothingBehind) {
  const TempDir root;
  Store store(root.path());
  const Digest kept = store.PutBlob("earlier");
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{10'000, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  testing::internal::CaptureStderr();
  setrlimit(RLIMIT_FSIZE, &small);
  const Digest lost = store.PutBlob(Noise(50'000, 1));
  store.PutBlob(Noise(50'000, 2));
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(CapturedWarnings(), 1);
  EXPECT_EQ(store.GetBlob(lost), std::nullopt);
  EXPECT_EQ(store.GetBlob(kept), "earlier");
  EXPECT_EQ(TakeInventory(root.path()).other_bytes, 0U);
}

TEST(Store, SweepsWhatAKilledRunLeftButNotWhatALiveOneUses) {
  const TempDir root;
  Store live(root.path());
  const TempDir in_use = live.MakeScratch();
  WriteFile(root / "tmp/dead/object.o", "");
  WriteFile(root / "tmp/dead.lock", "");
  Store(root.path()).MakeScratch();
  EXPECT_TRUE(fs::exists(in_use.path()));
  EXPECT_EQ(ListFiles(root / "tmp").size(), 1U) << "only the live run's lock";
}

TEST(Store, VerifyNamesAndRemovesDamage) {
  const TempDir root;
  Store store(root.path());
  store.PutBlob("good");
  store.PutBlob("bad");
  const fs::path bad = root / BlobName("bad").Path();
  fs::resize_file(bad, 5);
  const Verdict verdict = VerifyEntries(root.path());
  EXPECT_EQ(verdict.checked, 2U);
  EXPECT_THAT(verdict.damaged, testing::ElementsAre(bad));
  EXPECT_THAT(VerifyEntries(root.path()).damaged, testing::IsEmpty());
}

TEST(Store, TrimKeepsWhatWasUsedLastWhateverTheClockDid) {
  const TempDir root;
  Store store(root.path());
  WriteFile(root / "toolchains/ab/nvcc", "no entry");
  const std::map<std::string, std::time_t> ages = {
      {"old", 9000}, {"old but used", 99'000}, {"recent", 900}, {"from the future", -999'000}};
  for (const auto& [content, age] : ages) {
    store.PutBlob(content);
    SetAge(root / BlobName(content).Path(), age);
  }
  ASSERT_TRUE(store.GetBlob(HashBytes("old but used")));
  EXPECT_EQ(TrimEntries(root.path(), 2 * DiskBytes(1)).removed.entries, 2U);
  EXPECT_TRUE(store.GetBlob(HashBytes("old but used")));
  EXPECT_TRUE(store.GetBlob(HashBytes("recent")));
  EXPECT_EQ(TrimEntries(root.path(), 0).kept.entries, 0U);
  EXPECT_TRUE(fs::exists(root / "toolchains/ab/nvcc"));
}

TEST(Store, HoldsItsSizeLimitUnaskedEvenIfItsTotalIsDamaged) {
  const TempDir root;
  constexpr std::uint64_t kLimit = 200'000;
  for (unsigned run = 0; run < 12; ++run) {
    if (run == 6) WriteFile(root / "size-1", "1x");
    Store(root.path(), {.size_limit_bytes = kLimit}).PutBlob(Noise(30'000, run));
    EXPECT_LE(TakeInventory(root.path()).total.bytes, kLimit);
  }
  EXPECT_TRUE(Store(root.path()).GetBlob(HashBytes(Noise(30'000, 11))));
}

TEST(Store, EightUsersBesideATrimNeverReadAWrongByte) {
  const TempDir root;
  std::atomic<int> hits = 0;
  testing::internal::CaptureStderr();
  {
    const std::jthread trimmer([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) TrimEntries(root.path(), 30'000);
    });
    std::vector<std::jthread> users(8);
    for (unsigned user = 0; user < users.size(); ++user) {
      users[user] = std::jthread([&, user] {
        Store store(root.path());
        std::mt19937 random(user);
        for (int round = 0; round < 30; ++round) {
          const std::string content = Noise(2000, random() % 10);
          const Digest key = store.PutBlob(content);
          store.PutRecord(kSharedTable, key, content);
          for (const auto& read : {store.GetBlob(key), store.GetRecord(kSharedTable, key)}) {
            hits += static_cast<int>(read.has_value());
            EXPECT_TRUE(read.value_or(content) == content);
          }
        }
      });
    }
  }
  EXPECT_EQ(CapturedWarnings(), 0);
  EXPECT_GT(hits, 0);
  EXPECT_THAT(VerifyEntries(root.path()).damaged, testing::IsEmpty());
}

TEST(Store, RootAndLimitComeFromTheEnvironment) {
  EXPECT_EQ(DefaultRoot({{"TORCHKILN_CACHE", "/a/"}, {"XDG_CACHE_HOME", "/b"}}), "/a");
  EXPECT_EQ(DefaultRoot({{"XDG_CACHE_HOME", "/b"}, {"HOME", "/c"}}), "/b/torchkiln");
  EXPECT_EQ(DefaultRoot({{"XDG_CACHE_HOME", "relative"}, {"HOME", "/c"}}), "/c/.cache/torchkiln");
  EXPECT_EQ(SizeLimit({{"TORCHKILN_CACHE_SIZE", "2M"}}), 2U << 20);
  EXPECT_THROW(SizeLimit({{"TORCHKILN_CACHE_SIZE", "lots"}}), InputError);
}

TEST(Fields, AnyListComesBackAndNoCutOneDoes) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Strings fields(random() % 5);
    for (std::string& field : fields) field = Noise(random() % 20, random());
    const std::string packed = PackFields(fields);
    EXPECT_EQ(UnpackFields(packed), fields);
    for (std::size_t size = 0; size < packed.size(); ++size) {
      EXPECT_NE(UnpackFields(packed.substr(0, size)), fields);
    }
  }
  for (const char* bad :
       {"x", "1", "2:a", "-1:", "18446744073709551615:", "99999999999999999999:"}) {
    EXPECT_EQ(UnpackFields(bad), std::nullopt) << bad;
  }
}

TEST(FileLock, ExcludesOthersUntilItIsDropped) {
  const TempDir folder;
  {
    const FileLock held = FileLock::Acquire(folder / "a/lock");
    EXPECT_FALSE(FileLock::TryAcquire(folder / "a/lock"));
  }
  EXPECT_TRUE(FileLock::TryAcquire(folder / "a/lock"));
}

}  // namespace
}  // namespace kiln::store
