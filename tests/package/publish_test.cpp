#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "package/label.h"
#include "package/sbom.h"
#include "package/simple_index.h"

namespace kiln::package {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

toolchain::Toolchain ToolsWith(const std::string& torch, const std::string& cuda = "") {
  toolchain::Toolchain tools;
  tools.python.torch = {torch, toolchain::Version::Leading(torch)};
  if (!cuda.empty()) tools.cuda = {.version = toolchain::Version::Leading(cuda)};
  return tools;
}

class Publishing : public ::testing::Test {
 protected:
  Wheel Make(const std::string& name, const std::string& version, const std::string& more = "") {
    const fs::path root = trees_ / (name + version);
    const std::string stem = NormalizeName(name, '_') + "-" + version;
    WriteFile(root / (stem + ".dist-info/METADATA"),
              "Metadata-Version: 2.4\nName: " + name + "\nVersion: " + version + "\n" + more);
    WriteFile(root / (stem + ".dist-info/WHEEL"), "Wheel-Version: 1.0\nTag: py3-none-any\n");
    WriteFile(root / (stem + ".data/scripts/tool"), "#!python\n");
    return Wheel::FromFolder(root);
  }

  const TempDir trees_;
  const TempDir dist_;
};

TEST_F(Publishing, ALabelRenamesEveryPartAndPinsTorch) {
  Wheel wheel =
      Make("My.Demo", "1.0", "Requires-Dist: torch\nRequires-Dist: torch>=2.11.1\n\nText");
  AddLabel(wheel, ToolsWith("2.11.1+cu130", "13.0.88"));
  const fs::path file = wheel.Write(dist_.path(), 315532800);
  EXPECT_EQ(file.filename(), "my_demo-1.0+cu130torch2.11-py3-none-any.whl");
  const Wheel read = Wheel::Open(file);
  EXPECT_EQ(read.dist_info(), "my_demo-1.0+cu130torch2.11.dist-info");
  EXPECT_TRUE(read.Has("my_demo-1.0+cu130torch2.11.data/scripts/tool"));
  EXPECT_EQ(read.ReadMetadata().Text(),
            "Metadata-Version: 2.4\nName: My.Demo\nVersion: 1.0+cu130torch2.11\n"
            "Requires-Dist: torch>=2.11.1\nRequires-Dist: torch==2.11.*\n\nText");
}

TEST_F(Publishing, ALabelFollowsTheProjectsOwnAndIsAddedOnce) {
  Wheel wheel = Make("demo", "1.0+g1a2b");
  for (int time = 0; time < 2; ++time) AddLabel(wheel, ToolsWith("2.12.0.dev20260301+cpu"));
  EXPECT_EQ(wheel.name().version, "1.0+g1a2b.cputorch2.12.0.dev20260301");
  EXPECT_EQ(wheel.ReadMetadata().GetAll("Requires-Dist"), Strings{"torch==2.12.0.dev20260301"});
  EXPECT_EQ(LabelOf("1.0+pytorch2.1"), "");
  EXPECT_THROW(AddLabel(wheel, {}), InputError);
}

TEST_F(Publishing, TheBillOfMaterialsFollowsTheFiles) {
  Wheel wheel = Make("demo", "1.0+x", "License-Expression: MIT\n");
  wheel.PutFile("demo/ext.so", "/proc/self/exe");
  wheel.AddMetadataFile("torchkiln.json", R"({"torch": "2.11.0", "compiler": "g++ 12.2.0"})");
  const auto uses = [&](const std::string& user) {
    WriteSbom(wheel);
    const auto sbom = nlohmann::json::parse(wheel.Read(wheel.dist_info() + "/" + kSbomFile));
    for (const nlohmann::json& entry : sbom.at("dependencies")) {
      if (entry.at("ref") == user) return entry.at("dependsOn").get<Strings>();
    }
    return Strings();
  };
  EXPECT_EQ(uses("pkg:pypi/demo@1.0%2Bx"), (Strings{"file:demo/ext.so", "torch"}));
  EXPECT_THAT(uses("file:demo/ext.so"), ::testing::Contains("library:libc.so.6"));
  wheel.Put("demo.libs/libc.so.6", "\177ELF, but cut short");
  EXPECT_THAT(uses("file:demo/ext.so"), ::testing::Contains("file:demo.libs/libc.so.6"));
}

TEST_F(Publishing, AnIndexEscapesItsTextAndHasAPartForEachLabel) {
  Make("Plain_One", "1", "Requires-Python: >=3.9,<4\n").Write(dist_ / "a \"b\"#", 315532800);
  const fs::path old = Make("demo", "1+cputorch2.10").Write(dist_.path(), 315532800);
  Make("demo", "1+cputorch2.11").Write(dist_.path(), 315532800);
  EXPECT_EQ(WriteSimpleIndex(dist_.path()).projects, (Strings{"demo", "plain-one"}));
  const std::string plain = ReadFile(dist_ / "simple/cputorch2.10/plain-one/index.html");
  EXPECT_THAT(plain, HasSubstr(R"(href="../../../a%20%22b%22%23/plain_one-1-py3-none-any.whl#)"));
  EXPECT_THAT(plain, HasSubstr(R"(data-requires-python="&gt;=3.9,&lt;4")"));
  const std::string labelled = ReadFile(dist_ / "simple/cputorch2.10/demo/index.html");
  EXPECT_THAT(labelled,
              HasSubstr("1%2Bcputorch2.10-py3-none-any.whl#sha256=" + HashFile(old).Hex()));
  EXPECT_THAT(labelled, HasSubstr(HashFile(old.string() + ".metadata").Hex()));
  EXPECT_THAT(labelled, Not(HasSubstr("torch2.11")));

  fs::remove(old);
  EXPECT_EQ(WriteSimpleIndex(dist_.path()).labels, Strings{"cputorch2.11"});
  EXPECT_FALSE(fs::exists(dist_ / "simple/cputorch2.10"));
}

TEST_F(Publishing, AnIndexThatWouldMisleadOrDestroyIsRefused) {
  const auto refused = [&](const char* words) {
    EXPECT_THAT([&] { WriteSimpleIndex(dist_.path()); },
                ThrowsMessage<InputError>(HasSubstr(words)));
  };
  refused("not a folder with wheels");
  Make("demo", "1").Write(dist_ / "torch210", 315532800);
  WriteSimpleIndex(dist_.path());
  const fs::path twin = Make("demo", "1").Write(dist_ / "torch211", 315532800);
  refused("have one name");
  fs::rename(twin, dist_ / "demo-2-py3-none-any.whl");
  fs::resize_file(dist_ / "demo-2-py3-none-any.whl", 100);
  refused("demo-2-py3-none-any.whl");
  WriteFile(dist_ / "simple/notes.txt", "mine");
  refused("did not write");
  EXPECT_TRUE(fs::exists(dist_ / "simple/demo/index.html"));
}

}  // namespace
}  // namespace kiln::package
