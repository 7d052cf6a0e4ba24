#include "toolchain/advice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.h"

namespace kiln::toolchain {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Advice, NamesTheCauseAsEachToolWordsIt) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"k.cu:1:10: fatal error: THC/THC.h: No such file or directory", "Torch 1.11 removed"},
      {"a.cc:2:10: fatal error: 'TH/TH.h' file not found", "CUDAContext.h"},
      {"a.cc:3:3: error: ‘AT_CHECK’ was not declared in this scope", "AT_CHECK (use TORCH_CHECK)"},
      {"k.cu(4): error: no suitable conversion function from \"const at::DeprecatedTypeProperties\""
       " to \"c10::ScalarType\" exists",
       "scalar_type()"},
      {"k.cu(4): error: class \"cudaDeviceProp\" has no member \"clockRate\"", "cudaDevAttrClock"},
      {"k.cu(3): error: namespace \"cub\" has no member \"Max\"", "Max (use cuda::maximum<>)"},
      {"k.cu(3): error: namespace \"thrust\" has no member \"sort\"", "<thrust/sort.h>"},
      {"k.cu(1): error: texture is not a template", "CUDA 12 removed"},
      {"k.cu(2): error: identifier \"FLT_MAX\" is undefined", "FLT_MAX (use <cfloat>)"},
      {"a.cc:1:6: error: ‘numeric_limits’ is not a member of ‘std’", "<limits>"},
      {"a.cc:(.text+0x9): relocation truncated to fit: R_X86_64_PC32 against `.bss'", "2 GiB"},
      {"bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", "AppArmor"},
      {"bwrap: setting up uid map: Permission denied", "AppArmor"},
      {"ImportError: numpy.core.multiarray failed to import", "numpy<2"},
  };
  for (const auto& [output, cure] : cases) EXPECT_THAT(AdviceFor(output), HasSubstr(cure));
}

TEST(Advice, GoesByWhatTheErrorIsAbout) {
  for (const char* output :
       {"/home/assert/a.cc:3:9: error: 'x' was not declared in this scope; did you mean 'printf'?",
        "k.cu(3): error: identifier \"my_uint32_t\" is undefined\n  uint32_t a = my_uint32_t(1);",
        "k.cu(3): error: namespace \"mine\" has no member \"Sum\"", ""}) {
    EXPECT_EQ(AdviceFor(output), "") << output;
  }
}

TEST(Advice, GivesEachCureOnceAndAtMostThree) {
  const std::string output =
      "error: identifier \"uint8_t\" is undefined\nerror: identifier \"uint8_t\" is undefined\n"
      "error: identifier \"AT_WARN\" is undefined\nerror: texture is not a template\n";
  EXPECT_THAT(AdviceFor(output), HasSubstr("own: uint8_t (use <cstdint>)."));
  EXPECT_EQ(SplitLines(AdviceFor(output + "No space left on device")).size(), 3U);
}

TEST(Advice, NamesTheFileOrTheAddressThatIsMissing) {
  const char* ninja =
      "ninja: error: 'csrc/a.cpp', needed by 'a.o', missing and no known rule to make it";
  EXPECT_THAT(AdviceFor(ninja, {{"build-script", ""}}), HasSubstr("the source lacks csrc/a.cpp,"));
  EXPECT_THAT(AdviceFor(ninja, {{"build-script", ""}, {"empty-submodules", "csrc"}}),
              Not(HasSubstr("lacks")));
  for (const char* output :
       {"fatal: unable to access 'https://x.test/e/': Could not resolve host: x.test",
        "  error: downloading 'https://x.test/e/' failed\nCould not resolve hostname"}) {
    const std::string advice = AdviceFor(output, {{"no-network", ""}});
    EXPECT_THAT(advice, HasSubstr("downloads https://x.test/e/, "));
    EXPECT_EQ(SplitLines(advice).size(), 1U);
  }
}

TEST(Advice, SomeNeedsAFactOrYieldsToBetter) {
  const char* missing = "k.cu:1:10: fatal error: glm/glm.hpp: No such file or directory";
  EXPECT_EQ(AdviceFor(missing), "");
  EXPECT_THAT(AdviceFor(missing, {{"empty-submodules", "deps/glm"}}), HasSubstr(": deps/glm."));
  const AdviceFacts script = {{"build-script", ""}};
  EXPECT_THAT(AdviceFor("ModuleNotFoundError: No module named 'x'", script), HasSubstr("declare"));
  EXPECT_THAT(AdviceFor("ModuleNotFoundError: No module named 'torch'", script),
              Not(HasSubstr("declare")));
}

}  // namespace
}  // namespace kiln::toolchain
