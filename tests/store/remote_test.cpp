#include "store/remote.h"

#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "store/fixtures.h"
#include "store/s3_signature.h"

namespace kiln::store {
namespace {

using namespace std::chrono_literals;

struct FakeBackend : Backend {
  std::function<void(const std::string& method, const std::string& path)> before = [](auto&,
                                                                                      auto&) {};
  std::mutex mutex;
  std::map<std::string, std::string> files;
  Strings uploads;
  std::atomic<int> calls = 0;
  std::atomic<bool> cancelled = false;

  std::unique_lock<std::mutex> Enter(const std::string& method, const std::string& path) {
    ++calls;
    before(method, path);
    return std::unique_lock(mutex);
  }
  std::string Describe() const override { return "fake"; }
  std::optional<std::string> Get(const std::string& path) override {
    const auto lock = Enter("GET", path);
    return files.contains(path) ? std::optional(files[path]) : std::nullopt;
  }
  bool Has(const std::string& path) override {
    const auto lock = Enter("HEAD", path);
    return files.contains(path);
  }
  void Put(const std::string& path, std::string_view bytes) override {
    const auto lock = Enter("PUT", path);
    files[path] = bytes;
    uploads.push_back(path);
  }
  void Cancel() override { cancelled = true; }
};

struct RemoteCache : testing::Test {
  const TempDir folder;
  const std::shared_ptr<FakeBackend> backend = std::make_shared<FakeBackend>();

  Store Machine(const char* name, bool read_only = false) const {
    return Store(folder / name, {.remote = backend, .remote_read_only = read_only});
  }
  void Hang() const {
    backend->before = [fake = backend.get()](auto&, auto&) {
      while (!fake->cancelled) std::this_thread::sleep_for(5ms);
    };
  }
};

TEST_F(RemoteCache, SharesAllButWhatIsPrivate) {
  {
    Store store = Machine("a");
    store.PutRecord(kSharedTable, store.PutBlob("blob"), "shared");
    store.PutRecord(kPrivateTable, HashBytes("blob"), "private");
    EXPECT_EQ(store.GetPrivateBlob(store.PutPrivateBlob("private")), "private");
  }
  {
    Store store = Machine("b");
    EXPECT_EQ(store.GetRecord(kSharedTable, HashBytes("blob")), "shared");
    EXPECT_EQ(store.GetRecord(kPrivateTable, HashBytes("blob")), std::nullopt);
    EXPECT_EQ(store.GetBlob(HashBytes("blob")), "blob");
  }
  EXPECT_EQ(backend->uploads.size(), 2U);
  EXPECT_EQ(Store(folder / "b").GetBlob(HashBytes("blob")), "blob") << "kept for next time";
}

TEST_F(RemoteCache, ARecordArrivesAfterItsBlobs) {
  backend->before = [](auto&, const std::string& path) {
    if (path.starts_with(kBlobTable)) std::this_thread::sleep_for(50ms);
  };
  {
    Store store = Machine("a");
    store.PutBlob("one");
    store.PutBlob("two");
    store.PutRecord(kSharedTable, HashBytes("key"), "names both");
  }
  ASSERT_EQ(backend->uploads.size(), 3U);
  EXPECT_EQ(backend->uploads.back(), RecordName("key").Path());
}

TEST_F(RemoteCache, AWarmStoreFillsItOnceAndAReadOnlyOneNever) {
  Store(folder / "a").PutBlob("blob");
  Machine("a", true).GetBlob(HashBytes("blob"));
  Machine("a", true).PutBlob("other");
  EXPECT_EQ(backend->calls, 0);
  Machine("a").GetBlob(HashBytes("blob"));
  Machine("a").GetBlob(HashBytes("blob"));
  EXPECT_THAT(backend->uploads, testing::ElementsAre(BlobName("blob").Path()));
}

TEST_F(RemoteCache, WrongBytesAreAMissAndGetReplaced) {
  const std::string large = Noise(400'000, 1);
  backend->files[BlobName(large).Path()] = EncodeEntry(BlobName("other"), "other");
  backend->files[RecordName("a").Path()] = EncodeEntry(RecordName("b"), "b's own");
  testing::internal::CaptureStderr();
  {
    Store store = Machine("a");
    EXPECT_EQ(store.GetRecord(kSharedTable, HashBytes("a")), std::nullopt);
    EXPECT_FALSE(store.GetBlob(HashBytes(large)));
    store.PutBlob(large);
  }
  EXPECT_EQ(CapturedWarnings(), 1);
  EXPECT_TRUE(Machine("b").GetBlob(HashBytes(large)) == large);
}

TEST_F(RemoteCache, OneThatFailsIsRetriedAndThenLeftAlone) {
  backend->before = [](auto&, auto&) { throw Error("status 500"); };
  testing::internal::CaptureStderr();
  for (Store store = Machine("a"); const char* content : {"a", "b", "c"}) {
    EXPECT_EQ(store.GetBlob(HashBytes(content)), std::nullopt);
    EXPECT_EQ(store.GetBlob(store.PutBlob(content)), content);
  }
  EXPECT_EQ(CapturedWarnings(), 1);
  EXPECT_EQ(backend->calls, 4);
}

TEST_F(RemoteCache, OneThatHangsIsLeftBehindInBothDirections) {
  Hang();
  testing::internal::CaptureStderr();
  Remote(backend, folder.path(), false, {.exit_seconds = 0.1}).Send(BlobName("a"), "file");
  backend->cancelled = false;
  {
    Remote remote(backend, folder.path(), false, {.record_seconds = 0.1});
    for (const char* key : {"a", "b", "c"}) EXPECT_FALSE(remote.Fetch(RecordName(key)));
  }
  EXPECT_EQ(CapturedWarnings(), 2);
  EXPECT_LE(backend->calls, 2);
}

TEST_F(RemoteCache, OneThatIsAlwaysSlowIsDropped) {
  backend->before = [](auto&, auto&) { std::this_thread::sleep_for(650ms); };
  testing::internal::CaptureStderr();
  Remote remote(backend, folder.path(), false, {.lateness_seconds = 0.2});
  for (int i = 0; i < 20; ++i) remote.Fetch(RecordName(std::to_string(i)));
  EXPECT_EQ(CapturedWarnings(), 1);
  EXPECT_LE(backend->calls, 2);
}

TEST(RemoteAddress, IsDescribedWithoutSecrets) {
  EXPECT_EQ(OpenBackend("http://me:p@ss@127.0.0.1/c/", {})->Describe(), "http://127.0.0.1/c");
  EXPECT_EQ(OpenBackend("file:///a%20b/100%", {})->Describe(), "/a b/100%");
  EXPECT_EQ(OpenBackend("s3://bucket/team/", {})->Describe(), "s3://bucket/team");
  for (const char* bad : {"ftp://me:secret@127.0.0.1", "http://127.0.0.1/c?key=secret", "s3://",
                          "s3://me:secret@bucket", "file://relative"}) {
    EXPECT_THAT([&] { OpenBackend(bad, {}); },
                testing::ThrowsMessage<InputError>(testing::Not(testing::HasSubstr("secret"))));
  }
  EXPECT_THROW(OpenBackend("s3://bucket", {{"AWS_ACCESS_KEY_ID", "half"}}), InputError);
}

TEST(S3Signature, CoversTheSessionToken) {
  const S3Call call{"GET", "127.0.0.1:1", "/bucket/key", HashBytes(""), 1369353600};
  const Strings headers = SignS3Call(call, {"id", "secret", "token", "eu-west-1"});
  EXPECT_THAT(headers, testing::IsSupersetOf(
                           {"x-amz-date: 20130524T000000Z", "x-amz-security-token: token"}));
  EXPECT_THAT(headers.back(),
              testing::HasSubstr("Credential=id/20130524/eu-west-1/s3/aws4_request"));
  EXPECT_NE(headers.back(), SignS3Call(call, {"id", "secret", "other", "eu-west-1"}).back());
}

}  // namespace
}  // namespace kiln::store
