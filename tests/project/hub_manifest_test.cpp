#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "project/hub/manifest.h"

namespace kiln::project::hub {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr std::string_view kEdition5 = R"([general]
name = "my-op"
edition = 5
version = 3
license = "MIT"
backends = ["cpu", "cuda"]
kernel-depends = [{ repo-id = "a/b", version = 2 }]
[general.cuda]
minver = "12.4"
python-depends = ["nvidia-cutlass-dsl"]
[torch]
src = ["torch-ext/binding.cpp"]
stable-abi = { cuda = "2.10" }
[kernel.gpu]
backend = "cuda"
depends = ["torch", "cutlass_3_9"]
src = ["./csrc/op.cu"]
cuda-capabilities = ["9.0a", "8.0"]
)";

Manifest ManifestOf(std::string_view text) {
  const TempDir folder;
  WriteFile(folder / "build.toml", text);
  return ReadManifest(folder / "build.toml");
}

std::string ComplaintAbout(std::string_view from, std::string_view to) {
  try {
    ManifestOf(ReplaceAll(kEdition5, from, to));
  } catch (const InputError& error) {
    return error.what() + ("\n" + error.hint());
  }
  return "accepted";
}

TEST(HubManifest, ReadsEdition5AsAWindowsEditorSavesIt) {
  const Manifest manifest = ManifestOf("\xEF\xBB\xBF" + ReplaceAll(kEdition5, "\n", "\r\n"));
  EXPECT_EQ(manifest.PackageDir(), "torch-ext/my_op");
  EXPECT_EQ(manifest.version, 3);
  EXPECT_EQ(manifest.cuda.Text(), "12.4 or newer");
  EXPECT_EQ(manifest.stable_abi.at("cuda").Text(), "2.10");
  EXPECT_EQ(manifest.kernel_depends.at("").at(0).version, 2);
  EXPECT_EQ(manifest.python_depends.at("cuda"), Strings{"nvidia-cutlass-dsl"});
  EXPECT_EQ(manifest.kernels.at(0).sources.at(0).path, "csrc/op.cu");
  EXPECT_EQ(manifest.kernels.at(0).cuda_archs, toolchain::ParseCudaArchs("8.0 9.0a", ""));
}

TEST(HubManifest, Edition1GivesAHipifiedKernelARocmTwin) {
  const Manifest manifest = ManifestOf(R"(general.name = "old_op"
torch.src = ["b.cpp"]
kernel.k = { language = "cuda-hipify", src = ["k.cu"], depends = [] })");
  EXPECT_EQ(manifest.edition, 1);
  EXPECT_EQ(manifest.name, "old-op");
  EXPECT_EQ(manifest.module_name, "old_op");
  EXPECT_EQ(manifest.version, 1);
  EXPECT_EQ(manifest.license, "unknown");
  EXPECT_EQ(manifest.backends, (Strings{"cuda", "rocm"}));
}

TEST(HubManifest, Edition2KeepsItsCudaBoundsInGeneral) {
  const Manifest manifest = ManifestOf(R"(general = { name = "op", cuda-maxver = "12.9" }
torch.src = ["b.cpp"]
kernel.k = { backend = "cuda", src = ["k.cu"], depends = [] })");
  EXPECT_EQ(manifest.edition, 2);
  EXPECT_TRUE(manifest.cuda.Holds({{12, 9, 86}}));
  EXPECT_FALSE(manifest.cuda.Holds({{13, 0}}));
}

TEST(HubManifest, EachEditionHasItsWayToSayPythonOnly) {
  const Strings texts = {
      "general.name = 'op'\ntorch.universal = true",
      "general = { name = 'op', universal = true }",
      "general = { name = 'op', backends = ['cpu'] }",
      "general = { name = 'op', backends = ['cpu'], version = 1, license = 'MIT' }\n[torch-noarch]",
  };
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const Manifest manifest = ManifestOf(texts[i]);
    EXPECT_EQ(manifest.edition, i + 1);
    EXPECT_EQ(manifest.framework, Framework::kPythonOnly);
    EXPECT_THAT(manifest.backends, testing::Contains("cpu"));
  }
}

TEST(HubManifest, AMistakeGetsItsLineItsCauseAndASuggestion) {
  const std::vector<Strings> cases = {
      {"cuda-capabilities", "cuda-capabilites", ":18:", "did you mean 'cuda-capabilities'"},
      {"backend = \"cuda\"", "backend = \"cudaa\"", ":15:", "did you mean 'cuda'"},
      {"backend = \"cuda\"", "backend = \"cpu\"", ":18:", "belongs to the cuda backend"},
      {"cutlass_3_9", "cutlas_3_9", ":16:", "did you mean 'cutlass_3_9'"},
      {"my-op", "my_op", ":2:", "did you mean 'my-op'"},
      {"edition = 5", "edition = 7", ":3:", "write edition = 5 or 6"},
      {"edition = 5", "edition = 6", ":15:", "write language = \"cpp-cuda\""},
      {"version = 3", "version = \"3\"", ":4:", "must be an integer"},
      {"license = \"MIT\"", "", ":1:", "has no 'license'"},
      {"\"12.4\"", "12.4", ":9:", "double quotes"},
      {"\"9.0a\"", "\"hopper!\"", ":18:", "not a compute capability"},
      {"./csrc", "../csrc", ":17:", "not inside the project"},
      {"[\"./csrc/op.cu\"]", "[]", ":17:", "is empty"},
      {", version = 2", "", ":7:", "exactly one"},
      {"\"MIT\"", "\"MIT", ":5:", "not valid TOML"},
      {"[kernel.gpu]", "[torch-noarch]\n[kernel.gpu]", ":14:", "keep one"},
  };
  for (const Strings& row : cases) {
    EXPECT_THAT(ComplaintAbout(row[0], row[1]),
                AllOf(HasSubstr("build.toml" + row[2]), HasSubstr(row[3])));
  }
}

TEST(HubManifest, DamageIsAnInputErrorAndNothingWorse) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 500; ++round) {
    Strings lines = SplitLines(kEdition5);
    std::swap(lines[random() % lines.size()], lines[random() % lines.size()]);
    std::string text = Join(lines, "\n");
    text.erase(random() % text.size(), random() % 12);
    try {
      EXPECT_TRUE(IsKernelName(ManifestOf(text).name));
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("build.toml:"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 250);
}

}  // namespace
}  // namespace kiln::project::hub
