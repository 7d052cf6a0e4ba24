#include "package/archive.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/process.h"
#include "package/zip.h"

namespace kiln::package {
namespace {

using ::testing::HasSubstr;

struct ZipMember {
  std::string name;
  std::string content;
  std::uint32_t mode = S_IFREG | 0644;
};

class ArchiveTest : public ::testing::Test {
 protected:
  void Shell(const std::string& script) {
    RunChecked({.argv = {"sh", "-ec", script}, .cwd = folder_.path()});
  }
  void Zip(const std::vector<ZipMember>& members) {
    std::vector<PackedEntry> packed;
    std::vector<ZipEntry> entries;
    for (const ZipMember& member : members) {
      entries.push_back(
          packed.emplace_back(Deflate(member.name, member.mode, member.content)).entry);
    }
    WriteZip(folder_ / "archive", entries, 0);
  }
  // The error's message. A refusal leaves nothing behind.
  std::string Refusal(const ArchiveLimits& limits = {}) {
    try {
      ExtractArchive(folder_ / "archive", folder_ / "deep/out", limits);
    } catch (const InputError& error) {
      EXPECT_TRUE(!fs::exists(folder_ / "deep") || fs::is_empty(folder_ / "deep"));
      return error.what();
    }
    return "accepted";
  }

  TempDir folder_;
};

TEST_F(ArchiveTest, UnpacksATarWithItsLinksModesAndTimes) {
  Shell(
      "mkdir -p p-1/d; echo x > 'p-1/d/é $a'; echo y > p-1/run; chmod 755 p-1/run; "
      "touch -d @1000000 p-1/run; ln p-1/run p-1/hard; ln -s ../run p-1/d/soft");
  for (const std::string flags : {"--format=gnu", "--format=pax", "-z"}) {
    Shell("rm -rf out; tar " + flags + " -cf archive ./p-1");
    const fs::path top = ExtractArchive(folder_ / "archive", folder_ / "out");
    EXPECT_EQ(top, folder_ / "out/p-1");
    EXPECT_EQ(ReadFile(top / "d/é $a"), "x\n");
    EXPECT_EQ(ReadFile(top / "hard"), "y\n");
    EXPECT_EQ(fs::read_symlink(top / "d/soft"), "../run");
    Shell("test -x out/p-1/run; test $(stat -c %Y out/p-1/run) = 1000000");
  }
}

TEST_F(ArchiveTest, RefusesPathsThatClimbOut) {
  for (const std::string& name : Strings{"../x", "a/../../x", folder_ / "deep/x", "a\\..\\..\\x"}) {
    Zip({{"fine", ""}, {name, "x"}});
    EXPECT_THAT(Refusal(), HasSubstr("leads outside the archive")) << name;
  }
  Shell("touch x; tar -P --transform 's,^,../,' -cf archive x");
  EXPECT_THAT(Refusal(), HasSubstr("'../x' leads outside"));
}

TEST_F(ArchiveTest, RefusesLinksThatLeadOutEvenThroughOneAnother) {
  Zip({{"up", "..", S_IFLNK}});
  EXPECT_THAT(Refusal(), HasSubstr("'up' leads outside"));
  Zip({{"here", ".", S_IFLNK}, {"up", "here/..", S_IFLNK}});
  EXPECT_THAT(Refusal(), HasSubstr("'up' leads outside"));
  Zip({{"up", "..", S_IFLNK}, {"up/x", "x"}});
  EXPECT_THAT(Refusal(), HasSubstr("also used as a folder"));
  Zip({{"up", "..", S_IFLNK}, {"up/x", "x", S_IFLNK}});
  EXPECT_THAT(Refusal(), HasSubstr("also used as a folder"));
}

TEST_F(ArchiveTest, RefusesBombsAndTooManyMembers) {
  Zip({{"zeros", std::string(1 << 20, '\0')}});
  EXPECT_THAT(Refusal({.free_bytes = 1000}), HasSubstr("decompression bomb"));
  Shell("head -c 1000000 /dev/zero > zeros; tar -czf archive zeros");
  EXPECT_THAT(Refusal({.free_bytes = 1000}), HasSubstr("decompression bomb"));
  Zip({{"a", ""}, {"b", ""}, {"c", ""}});
  EXPECT_THAT(Refusal({.entries = 2}), HasSubstr("over 2 members"));
  Zip({{"a", "1"}, {"./a", "2"}});
  EXPECT_THAT(Refusal(), HasSubstr("twice"));
}

TEST_F(ArchiveTest, RefusesAMemberThatUnderstatesItsSize) {
  PackedEntry packed = Deflate("a", S_IFREG, std::string(1000, 'x'));
  packed.entry.size = 10;
  WriteZip(folder_ / "archive", {packed.entry}, 0);
  EXPECT_THAT(Refusal(), HasSubstr("recorded size"));
}

TEST_F(ArchiveTest, RefusesAnArchiveCutAnywhere) {
  Zip({{"a/b", "some text"}, {"c", ""}});
  const std::string zip = ReadFile(folder_ / "archive");
  for (std::size_t size = 0; size < zip.size(); ++size) {
    WriteFile(folder_ / "archive", zip.substr(0, size));
    EXPECT_THAT(Refusal(), HasSubstr((folder_ / "archive").string())) << size;
  }
  Shell("seq 50000 > numbers; tar -cz numbers | head -c 20000 > archive");
  EXPECT_THAT(Refusal(), HasSubstr("not a whole tar"));
}

TEST_F(ArchiveTest, WritesAndReadsMoreMembersThanAPlainZipCanCount) {
  std::vector<ZipEntry> entries;
  for (int index = 0; index < 66000; ++index) entries.push_back({std::to_string(index), S_IFREG});
  WriteZip(folder_ / "archive", entries, 0);
  EXPECT_EQ(ReadZip(ReadFile(folder_ / "archive"), "archive").size(), 66000);
}

}  // namespace
}  // namespace kiln::package
