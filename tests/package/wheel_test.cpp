#include "package/wheel.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "base/process.h"

namespace kiln::package {
namespace {

using ::testing::ElementsAre;

Wheel SampleWheel(const fs::path& root) {
  WriteFile(root / "a_b-1.0.dist-info/METADATA",
            "Name: A.B\r\nVersion: 1.0\r\n\r\nVersion: text\n");
  WriteFile(root / "a_b-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nTag: cp311-cp311-linux_x86_64\n");
  WriteFile(root / "a_b-1.0.data/platlib/top.py", "");
  WriteFile(root / "z/x, \"é\".py", "x = 1\n", /*executable=*/true);
  return Wheel::FromFolder(root);
}

TEST(Wheel, IsReadBackByPythonWithARightRecordAndTime) {
  const TempDir folder;
  const fs::path path =
      SampleWheel(folder / "in")
          .Write(folder.path(), SourceDateEpoch({{"SOURCE_DATE_EPOCH", "1700000000"}}));
  EXPECT_EQ(path.filename(), "a_b-1.0-cp311-cp311-linux_x86_64.whl");
  EXPECT_EQ(RunChecked({.argv = {"python3", "-c", R"(
import base64, csv, hashlib, sys, zipfile
z = zipfile.ZipFile(sys.argv[1])
rows = list(csv.reader(z.read(z.namelist()[-1]).decode().splitlines()))
assert [row[0] for row in rows] == z.namelist()
for name, digest, size in rows[:-1]:
    data = z.read(name)
    assert digest + '=' == 'sha256=' + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()
    assert int(size) == len(data)
print({i.date_time for i in z.infolist()}, oct(z.infolist()[1].external_attr >> 16)))",
                                 path}}),
            "{(2023, 11, 14, 22, 13, 20)} 0o100755\n");
  EXPECT_THROW(SourceDateEpoch({{"SOURCE_DATE_EPOCH", "yesterday"}}), InputError);
}

TEST(Wheel, TheSameMembersGiveTheSameBytes) {
  const TempDir folder;
  const fs::path first = SampleWheel(folder / "one").Write(folder / "1", 0);
  EXPECT_EQ(ReadFile(first), ReadFile(SampleWheel(folder / "two").Write(folder / "2", 0)));
  EXPECT_EQ(ReadFile(first), ReadFile(Wheel::Open(first).Write(folder / "3", 0)));
}

TEST(Wheel, RetaggingReachesEveryPlace) {
  const TempDir folder;
  Wheel wheel = SampleWheel(folder / "in");
  wheel.Retag("cp39", "abi3", "p1.p2");
  wheel = Wheel::Open(wheel.Write(folder.path(), 0));
  EXPECT_EQ(wheel.name().FileName(), "a_b-1.0-cp39-abi3-p1.p2.whl");
  EXPECT_THAT(Metadata(wheel.Read("a_b-1.0.dist-info/WHEEL")).GetAll("tag"),
              ElementsAre("cp39-abi3-p1", "cp39-abi3-p2"));
  EXPECT_EQ(wheel.InstalledPath(wheel.Files()[0]), "top.py");
  EXPECT_EQ(wheel.Files()[0], "a_b-1.0.data/platlib/top.py");
}

TEST(Record, AnyPathSurvivesTheRoundTrip) {
  std::mt19937 random(7);
  for (int round = 0; round < 500; ++round) {
    std::vector<RecordRow> rows(2, {"", "sha256=x", "1"});
    for (RecordRow& row : rows) {
      for (int size = 1 + random() % 5; size != 0; --size) row.path += "a\",\n\r "[random() % 6];
    }
    EXPECT_EQ(ParseRecord(FormatRecord(rows)), rows);
  }
}

}  // namespace
}  // namespace kiln::package
