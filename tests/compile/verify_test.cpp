#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/process.h"
#include "binary/gpu_module.h"
#include "compile/nvcc.h"
#include "compile/safety/gpu_check.h"
#include "compile/safety/host_check.h"

namespace kiln::compile {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

std::string ObjectOf(Strings argv, const std::string& name, const std::string& text) {
  const TempDir folder;
  WriteFile(folder / name, text);
  argv.insert(argv.end(), {"-c", name, "-o", "a.o"});
  RunChecked({.argv = argv, .cwd = folder.path()});
  return ReadFile(folder / "a.o");
}

class HostCheck : public testing::TestWithParam<std::string> {
 protected:
  // The first difference between `common` after `pruned` and after `whole`, or "".
  static std::string First(const std::string& pruned, const std::string& whole,
                           const std::string& common = "") {
    Strings argv = HostCheckFlags(GetParam() == "clang++");
    argv.insert(argv.begin(), {GetParam(), "-std=c++17", "-fPIC", "-O2"});
    const Strings differences = CompareHostCode(ObjectOf(argv, "a.cpp", pruned + "\n" + common),
                                                ObjectOf(argv, "a.cpp", whole + "\n" + common));
    return differences.empty() ? "" : differences[0];
  }
};

INSTANTIATE_TEST_SUITE_P(Compilers, HostCheck, testing::Values("g++", "clang++"));

TEST_P(HostCheck, AcceptsTheLossOfWhatIsNotUsed) {
  const std::string unused = R"(
    void say(const char*, double);
    inline void helper() { say("first", 1.5); }
    static void unused() { helper(); say("zero\0inside", 2.5); try { [] { say("", 0); }(); } catch (int) {} }
    static auto lambda = [] { return 1; };
    static struct { int x; } unnamed;)";
  EXPECT_EQ(First("", unused, R"(
    namespace std { class type_info; }
    void say(const char*, double);
    void take(const std::type_info&);
    struct Guard { Guard(); ~Guard(); } guard;
    static int counter;
    template <class F> int call(F f) { take(typeid(F)); return f(); }
    int f(int x) {
      Guard local;
      say("second\0half", 2.5);
      switch (x) { case 0: return 5; case 1: say("a", 7.25); case 2: return 9; case 3: return x; case 4: ++counter; }
      try { return call([&] { return counter; }); } catch (long) { return 0; }
    })"),
            "");
}

TEST_P(HostCheck, NamesTheFunctionThatDiffers) {
  EXPECT_EQ(First("int g(long);", "int g(long); int g(int);",
                  "int same() { return 1; } int f() { return g(1); }"),
            "f() differs: it refers to g(long) in place of g(int)");
  const std::string caller = "static T inner() { return V; } T f() { return inner(); }";
  EXPECT_EQ(First("using T = int;\n#define V 1", "using T = int;\n#define V 2", caller),
            "inner() differs");
  EXPECT_EQ(First("using T = const char*;\n#define V \"a\"",
                  "using T = const char*;\n#define V \"b\"", caller),
            "inner() differs");
  EXPECT_EQ(First("using T = double;\n#define V 1.5", "using T = double;\n#define V 2.5", caller),
            "inner() differs");
  EXPECT_EQ(First("int table[] = {1, 2};", "int table[] = {1, 3};"), "table differs");
}

TEST_P(HostCheck, SeesWhatOnlyTablesAndAddressesTell) {
  EXPECT_THAT(First("using T = int;", "using T = long;",
                    "void g(); void f() { try { g(); } catch (T) {} }"),
              HasSubstr("f() differs"));
  EXPECT_THAT(First("static int a;\n#define b a", "static int a, b;",
                    "int* f() { return &a; } int* g() { return &b; }"),
              HasSubstr("differs"));
}

TEST_P(HostCheck, SeesWhatIsLost) {
  const std::string enrol = "int enrol(int);";
  EXPECT_THAT(First(enrol, enrol + "static int one = enrol(1);"),
              HasSubstr("the static initialiser"));
  EXPECT_THAT(First(enrol, enrol + "static int one = enrol(1);", "static int two = enrol(2);"),
              HasSubstr("differs"));
  EXPECT_THAT(First("", "[[gnu::used, gnu::section(\"plugins\")]] static int entry = 1;"),
              HasSubstr("plugins entry is lost"));
  EXPECT_EQ(First("", "int f() { return 1; }"), "the definition of f() is lost");
  EXPECT_EQ(First("", "template <class T> T f() { return 1; } template int f<int>();"),
            "the definition of int f<int>() is lost");
  EXPECT_EQ(First("int g();", "inline int g() { return 1; }", "int f() { return g(); }"),
            "g() is left undefined");
}

Strings GpuDifferences(const std::string& pruned, const std::string& whole,
                       const std::string& common) {
  const auto object = [&](const std::string& text) {
    return ObjectOf({Nvcc(), "-arch=sm_90"}, "a.cu", text + "\n" + common);
  };
  return CompareGpuCode(object(pruned), object(whole));
}

TEST(GpuCheck, AcceptsOtherNumbersInLabels) {
  const TempDir folder;
  WriteFile(folder / "a.cu", R"(extern "C" __device__ int printf(const char*, ...);
    __global__ void k(int x) { printf("a"); if (x) printf("b"); })");
  RunChecked({.argv = {Nvcc(), "-arch=sm_90", "-ptx", "a.cu"}, .cwd = folder.path()});
  const std::string ptx = ReadFile(folder / "a.ptx");
  const std::string renumbered = ReplaceAll(ptx, "$str$1", "$str$42");
  ASSERT_NE(ptx, renumbered);
  WriteFile(folder / "b.ptx", renumbered);
  const auto cubin = [&](const std::string& name) {
    RunChecked({.argv = {Nvcc(), "-arch=sm_90", "-cubin", name + ".ptx"}, .cwd = folder.path()});
    return binary::ReadCubin(ReadFile(folder / (name + ".cubin")), name);
  };
  EXPECT_THAT(binary::CompareGpuModules(cubin("a"), cubin("b")), IsEmpty());
  EXPECT_THAT(binary::CompareGpuModules(binary::ReadPtx(ptx), binary::ReadPtx(renumbered)),
              IsEmpty());
}

TEST(GpuCheck, NamesTheKernelOrDataThatDiffers) {
  const Strings differences =
      GpuDifferences("#define N 1\n#define TEXT \"a\"",
                     "#define N 2\n#define TEXT \"b\"\n__global__ void gone() {}", R"(
    extern "C" __device__ int printf(const char*, ...);
    __device__ int table[] = {N};
    __global__ void same(int* x) { *x = 7; }
    __global__ void code(int* x) { *x = N; }
    __global__ void __launch_bounds__(32 * N) bounds() {}
    __global__ void text() { printf(TEXT); })");
  for (const std::string target : {"sm_90: the ", "compute_90: the "}) {
    for (const char* wanted : {"kernel gone() is missing", "kernel code(int*) has other code",
                               "kernel bounds() has other attributes", "device data table differs",
                               "device data $str differs"}) {
      EXPECT_THAT(differences, testing::Contains(target + wanted));
    }
  }
  EXPECT_THAT(Join(differences, "\n"), testing::Not(HasSubstr("same(")));
}

}  // namespace
}  // namespace kiln::compile
