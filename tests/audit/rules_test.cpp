#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "audit/abi.h"
#include "audit/gpu_code.h"
#include "audit/libraries.h"
#include "audit/rules/rules.h"
#include "audit/variant_name.h"

namespace kiln::audit {
namespace {

using Kind = binary::FatbinEntry::Kind;
using toolchain::Version;

std::string GpusThatRun(const binary::FatbinEntry& entry) {
  Strings gpus;
  for (const int gpu : {75, 80, 86, 90, 100, 103, 120}) {
    if (RunsOn(entry, gpu)) gpus.push_back(std::to_string(gpu));
  }
  return Join(gpus, " ");
}

TEST(GpuCode, FollowsTheRulesForPlainSpecificFamilyAndPtxTargets) {
  EXPECT_EQ(GpusThatRun({Kind::kCubin, 80}), "80 86");
  EXPECT_EQ(GpusThatRun({Kind::kCubin, 86}), "86");
  EXPECT_EQ(GpusThatRun({Kind::kPtx, 86}), "86 90 100 103 120");
  EXPECT_EQ(GpusThatRun({Kind::kCubin, 100, 'a'}), "100");
  EXPECT_EQ(GpusThatRun({Kind::kPtx, 90, 'a'}), "90");
  EXPECT_EQ(GpusThatRun({Kind::kCubin, 100, 'f'}), "100 103");
  EXPECT_EQ(GpusThatRun({Kind::kPtx, 100, 'f'}), "100 103");
  EXPECT_EQ(GpusThatRun({Kind::kLtoIr, 80}), "");
  EXPECT_EQ(DriverForPtx({.major = 8, .minor = 4}).Text(), "12.4");
  EXPECT_EQ(DriverForPtx({.major = 8, .minor = 7}).Text(), "12.8");
  EXPECT_EQ(DriverForPtx({.major = 9, .minor = 0}).Text(), "13.0");
}

TEST(GpuCode, MatchesAmdProcessorsAndFeatures) {
  EXPECT_TRUE(RunsOnAmd("gfx90a:xnack-", "gfx90a"));
  EXPECT_TRUE(RunsOnAmd("gfx90a", "gfx90a:xnack+"));
  EXPECT_FALSE(RunsOnAmd("gfx90a:xnack-", "gfx90a:sramecc+:xnack+"));
  EXPECT_FALSE(RunsOnAmd("gfx1100", "gfx1101"));
  EXPECT_TRUE(RunsOnAmd("gfx11-generic", "gfx1101"));
  EXPECT_FALSE(RunsOnAmd("gfx9-generic", "gfx942"));
}

TEST(Abi, KnowsTheLevelOfEachSymbolVersion) {
  const auto level = [](const char* version, const char* machine = "x86_64") {
    return ManylinuxName(ManylinuxLevel(version, machine));
  };
  EXPECT_EQ(level("GLIBC_2.14"), "manylinux_2_17");
  EXPECT_EQ(level("GLIBC_2.32"), "manylinux_2_34");
  EXPECT_EQ(level("GLIBC_2.50"), "manylinux_2_50");
  EXPECT_EQ(level("GLIBCXX_3.4.24"), "manylinux_2_27");
  EXPECT_EQ(level("GLIBCXX_3.4.24", "aarch64"), "manylinux_2_26");
  EXPECT_EQ(level("LIBATOMIC_1.0"), "manylinux_2_24");
  EXPECT_EQ(level("GLIBC_ABI_DT_RELR"), "manylinux_2_36");
  EXPECT_EQ(level("GLIBC_PRIVATE"), "linux");
  EXPECT_EQ(level("GOMP_4.5"), "manylinux_2_5");
}

TEST(Abi, KnowsWhenASymbolBecameStable) {
  EXPECT_EQ(PythonAbiSince("PyModule_AddObjectRef"), (Version{{3, 10}}));
  EXPECT_EQ(PythonAbiSince("_PyObject_GetDictPtr"), kBeyondAll);
  EXPECT_EQ(PythonAbiSince("malloc"), std::nullopt);
  EXPECT_EQ(TorchAbiSince("aoti_torch_get_dim"), (Version{{2, 9}}));
  EXPECT_EQ(TorchAbiSince("torch_from_blob"), (Version{{2, 11}}));
  for (const char* symbol :
       {"_ZNK2at10TensorBase4nameB5cxx11Ev", "_ZTVN3c105ErrorE", "_ZTSN3c105ErrorE"}) {
    EXPECT_EQ(TorchAbiSince(symbol), kBeyondAll) << symbol;
  }
  EXPECT_EQ(TorchAbiSince("_ZN5torch6stable1fEv"), std::nullopt);
  EXPECT_EQ(TorchAbiSince("_Z1fN2at6TensorE"), std::nullopt);
}

TEST(Libraries, AreRecognisedUnderBundledNames) {
  EXPECT_EQ(OriginalLibraryName("libcuda-0123abcd.so.580.65"), "libcuda.so.580.65");
  EXPECT_EQ(OriginalLibraryName("libcudart.41118559.so.12"), "libcudart.so.12");
  EXPECT_EQ(KindOfLibrary("libcuda-0123abcd.so.1"), LibraryKind::kDriver);
  EXPECT_EQ(KindOfLibrary("libcudart.so.13"), LibraryKind::kCuda);
  EXPECT_EQ(KindOfLibrary("@rpath/libc10.dylib"), LibraryKind::kTorch);
  EXPECT_EQ(KindOfLibrary("libtorchaudio.so"), LibraryKind::kOther);
}

TEST(Variants, FitAsTheHubsLoaderDecides) {
  const toolchain::Python python{
      .version = {{3, 11}},
      .machine = "x86_64",
      .torch = toolchain::Torch{.version = {{2, 11, 1}}, .cuda = {{12, 8}}}};
  const std::map<std::string, std::string> reasons = {
      {"torch211-cxx11-cu128-x86_64-linux", ""},
      {"torch211-cu126-x86_64-linux", ""},
      {"torch-stable-abi210-cu128-x86_64-linux", ""},
      {"torch-cuda", ""},
      {"torch-rocm", "is for rocm"},
      {"torch-stable-abi212-cu128-x86_64-linux", "needs Torch 2.12 or newer"},
      {"torch29-cxx11-cu128-x86_64-linux", "is for Torch 2.9"},
      {"torch211-cxx98-cu128-x86_64-linux", "is for the other std::string ABI"},
      {"torch211-cxx11-cu129-x86_64-linux", "is for CUDA 12.9"},
      {"torch211-cxx11-cu118-x86_64-linux", "is for CUDA 11.8"},
      {"torch211-metal-aarch64-darwin", "is for darwin on aarch64"},
      {"torch-2.11-cuda-12.8-cpython-3.9-abi3-x86_64-linux", ""},
      {"torch-2.11-cxx11-cpu-cpython-3.11-abi3-x86_64-linux", ""},
      {"torch-stable-abi-2.9-cuda-12.6-cpython-3.9-abi3-x86_64-linux", ""},
      {"tvm-ffi-0.1-cuda-12.8-cpython-3.9-abi3-x86_64-linux", ""},
      {"sdk-cpython-3.9-abi3-x86_64-linux", ""},
      {"torch-2.10-cuda-12.8-cpython-3.9-abi3-x86_64-linux", "is for Torch 2.10"},
      {"torch-stable-abi-2.12-cpu-cpython-3.9-abi3-x86_64-linux", "needs Torch 2.12 or newer"},
      {"torch-2.11-cuda-12.10-cpython-3.9-abi3-x86_64-linux", "is for CUDA 12.10"},
      {"torch-2.11-cpu-cpython-3.15-abi3t-x86_64-linux", "needs Python 3.15 or newer"},
      {"torch211-cxx11-rocm714-x86_64-linux", "is for rocm 7.14"},
  };
  for (const auto& [name, reason] : reasons)
    EXPECT_EQ(WhyVariantDoesNotFit(name, python), reason) << name;
}

}  // namespace
}  // namespace kiln::audit
