#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "kernels/choice.h"
#include "kernels/guard.h"
#include "kernels/ptx.h"
#include "kernels/shared_state.h"
#include "kernels/stub.h"
#include "kernels/unit.h"

namespace kiln::kernels {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

std::string Expand(std::string text) {
  for (const std::string name : {"global", "device", "host", "constant"}) {
    text = ReplaceAll(text, "__" + name + "__", "__attribute__((" + name + "))");
  }
  return text;
}

// For each guard, in order: "T" for a template's or "P" for a plain kernel's, and its body's start.
Strings Guards(const std::string& text) {
  Strings found;
  const std::string guarded = GuardKernels(Expand(text)).value_or("");
  for (std::size_t at = 0; (at = guarded.find("__kiln_id = ", at + 1)) != std::string::npos;) {
    found.push_back((guarded[at + 12] == '0' ? "P" : "T") +
                    guarded.substr(guarded.find('{', at) + 1, 1));
  }
  return found;
}

TEST(Guard, FindsKernelsInEveryKindOfScopeAndHead) {
  EXPECT_THAT(Guards(R"(
    template <int N> __global__ void declared();
    void host() {x}
    namespace a { inline namespace b { extern "C++" {
      template <class T, int N = int{3}, class U = X<Y{}>> static __global__ void f(T t = {}) {a}
    } } }
    template <> __global__ void g<1>() {b}
    extern "C" __global__ void plain() {c}
    template __global__ void g<2>();
    template <class T> requires requires(T t) { t.x; } __global__ void h() {d}
    template <class T> __global__ void i() requires requires { T::x; } {e}
    template <class T> __device__ void helper() {x}
    struct S { template <class T> friend __global__ void j(); void m() {x} };
    using namespace a;
    template <class T> __global__ void j() {f})"),
              ElementsAre("Ta", "Pb", "Pc", "Td", "Te", "Tf"));
}

TEST(Guard, LeavesATextWithoutKernelTemplates) {
  EXPECT_FALSE(GuardKernels(Expand("__global__ void f() {} template <int> void g() {}")));
  EXPECT_FALSE(GuardKernels(Expand("template <int> __global__ void f() {")));
}

TEST(Guard, KeepsTheLinesAndTheSourcesName) {
  const std::string text =
      Expand("# 1 \"k.cu\"\ntemplate <int> __global__ void f() {\n#pragma x\n}\n");
  const std::string guarded = *GuardKernels(text);
  EXPECT_EQ(SplitLines(guarded).size(), SplitLines(text).size());
  const std::string selected = SelectKernels(guarded, {7});
  EXPECT_TRUE(selected.starts_with("# 1 \"k.cu\"\n") && selected.ends_with(guarded));
  EXPECT_THAT(selected, HasSubstr("<7ULL> { static constexpr bool value = true"));
}

constexpr std::string_view kPtxHead =
    "// Cuda compilation tools, release 13.0, V13.0.88\n.version 9.0\n.target "
    "sm_90a\n.address_size 64\n";

std::string Entry(const std::string& name, const std::string& body) {
  return "\t// .globl " + name + "\n.visible .entry " + name +
         "(\n.param .u64 p\n)\n.maxntid 1, 1, 1\n{\n" + body + "\n}\n";
}

std::string Placeholder(const std::string& name, int id) {
  return Entry(name, std::string(kPlaceholderMark) + std::to_string(id) + "\ntrap;");
}

TEST(Ptx, PlaceholdersAreListedAndRemoved) {
  const std::string real = Entry("real", "{\n}\n// }\n.pragma \"}\";\n/* } */ ret;");
  const std::string ptx = std::string(kPtxHead) + ".global .b8 t[2] = {1, 2};\n" +
                          Placeholder("a", 5) + real + Placeholder("b", 0) +
                          ".file 1 \"a{.cu\"\n.section .debug_str\n{\n.b8 0\n}\n";
  EXPECT_THAT(Placeholders(ptx), ElementsAre(Pair("a", 5), Pair("b", 0)));
  EXPECT_THAT(CompiledKernels(ptx), ElementsAre("real"));
  const std::string rest = WithoutPlaceholders(ptx);
  EXPECT_THAT(rest, Not(HasSubstr("trap")));
  for (const std::string_view kept :
       {Trim(real), std::string_view("{1, 2};"), std::string_view(".b8 0\n}")}) {
    EXPECT_THAT(rest, HasSubstr(kept));
  }
  EXPECT_EQ(CompilerVersion(ptx), "13.0.88");
}

TEST(Ptx, OnlyAModuleWithoutContentIsRetargeted) {
  const std::string empty = std::string(kPtxHead) + ".global .align 1 .b8 tag[1];\n";
  EXPECT_THAT(RetargetEmptyPtx(empty, "compute_80"), HasSubstr(".target sm_80\n"));
  EXPECT_EQ(RetargetEmptyPtx(empty + ".global .u32 arch = 900;\n", "compute_80"), "");
  EXPECT_EQ(RetargetEmptyPtx(empty + Entry("f", "ret;"), "compute_80"), "");
}

TEST(Ptx, TheOutlineOfAnyTextAddsUpToIt) {
  const Strings words = {".entry", ".func", ".global", ".file", "{",  "}",  "(",  ")", ";",
                         "=",      "\"",    "\\",      "//",    "/*", "*/", "\n", " ", "x"};
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string text, joined;
    for (unsigned count = random() % 20; count > 0; --count) text += words[random() % words.size()];
    for (const PtxItem& item : OutlinePtx(text)) joined += item.text;
    ASSERT_EQ(joined, text);
  }
}

std::string WhyShared(const std::string& symbol, const std::string& text) {
  return WhyKernelsShareState(".global .u32 " + symbol + " = 1;\n" +
                                  Entry("_Z1kILi1EEvv", "ld.global.u32 %r, [" + symbol + "];"),
                              Expand(text));
}

TEST(SharedState, OnlyAVariableThatIsSurelyConstantMayBeCopied) {
  for (const char* constant : {
           "__device__ const int v = 1;",
           "static constexpr __device__ Pair<int*, char> v{1, 2};",
           "__device__ const int a[] = {1, 2}, v[] = {3};",
           "__device__ const char* const v = 0;",
           "template <class T> __device__ const T v = 1; void f(int v) { int w = v; }",
           "__device__ int f(int v) { static const int v[] = {1}; }",
       }) {
    EXPECT_EQ(WhyShared("v", constant), "") << constant;
  }
  const std::string other = "namespace n { __device__ const int v = 1; }\n";
  for (const char* variable : {
           "__device__ int v;",
           "int __constant__ v[2];",
           "__device__ const int* v;",
           "__device__ const int a = 1, *v;",
           "__device__ int *const a = 0, v;",
           "__device__ const volatile int v = 1;",
           "__device__ Box<const int> v;",
           "__device__ int f() { static int a{1}, v; }",
           "__device__ int f() { static int v(5); }",
           "__device__ int f() { static int (*v)(int); }",
           "__device__ int f() { static struct { int a; } v; }",
           "__device__ int f() { struct S { int a; } static v; }",
           "__device__ int f() { switch (1) { case 1 < 2: static int v; } }",
           "__device__ int f() { if (const int a = 1) static int v; }",
           "struct S { mutable int a; }; __device__ const S v{};",
       }) {
    EXPECT_THAT(WhyShared("v", other + variable), HasSubstr("share the variable v")) << variable;
  }
  EXPECT_NE(WhyShared("v", ""), "");
  EXPECT_EQ(WhyShared("_ZZ1kILi1EEvvE1s", ""), "");
  EXPECT_NE(WhyShared("_ZZ1kILi2EEvvE1s", ""), "");
  EXPECT_EQ(WhyShared("$str$1", ""), "");
}

TEST(SharedState, AFunctionMayBeCalledButNotPointedAt) {
  const std::string function = ".func (.param .b32 r) f(\n.param .b32 a\n)\n{\nret;\n}\n";
  EXPECT_EQ(WhyKernelsShareState(function + Entry("k", "call.uni (r),\nf,\n(a);"), ""), "");
  EXPECT_NE(WhyKernelsShareState(function + Entry("k", "mov.u64 %rd, f;"), ""), "");
  EXPECT_NE(WhyKernelsShareState(function + ".global .u64 t[1] = {f};", ""), "");
  EXPECT_NE(WhyKernelsShareState(Entry("k", "p : .callprototype _ ();"), ""), "");
}

TEST(SharedState, TheHostMustNotNameAVariable) {
  const auto why = [](const std::string& use) {
    return WhyHostSharesState(".global .u32 v;", Expand("__device__ int v; " + use));
  };
  EXPECT_EQ(why("__global__ void k() { v = 1; } __device__ int f() { return v; }"), "");
  EXPECT_NE(why("void f() { Upload(v); }"), "");
  EXPECT_NE(why("__host__ __device__ void f() { Upload(v); }"), "");
  EXPECT_NE(why("void f() { Run([] __device__() { return 1; }, v); }"), "");
}

Unit SampleUnit() {
  return {"k.cu",
          "13.0.88",
          "id",
          {"-m64"},
          {{"a", 5, false}, {"b", 7, true}},
          {{"compute_80", {"-x"}, {"sm_80"}},
           {"compute_90a", {}, {"sm_90a"}},
           {"compute_100f", {}, {}}}};
}

TEST(Stub, HoldsBackOnlyTheUnitsKernels) {
  const std::string stub =
      "#include \"crt/host_runtime.h\"\n__cudaLaunch(f);\n__cudaRegisterEntry(h, (f<1, 2>), a, "
      "(-1)); "
      "__cudaRegisterEntry(h, (g), plain, 1); __cudaRegisterEntry(h, (f<3>), b, 1);";
  EXPECT_THAT(
      *HoldBackKernels(stub, SampleUnit()),
      HasSubstr("__torchkiln_launch(f);\n__torchkiln_wait(h, (f<1, 2>), a, (-1)); "
                "__cudaRegisterEntry(h, (g), plain, 1); __torchkiln_ready(h, (f<3>), b, 1);"));
  EXPECT_FALSE(HoldBackKernels(ReplaceAll(stub, " a,", " c,"), SampleUnit()));
}

TEST(Unit, IsReadAsItWasWrittenAndDamageIsAnError) {
  const std::string bytes = WriteUnit(SampleUnit(), {"first", "second", "third"});
  const std::string section = bytes + std::string(8, '\0') + bytes;
  const std::vector<Unit> units = ReadUnits(section, "lib.so");
  ASSERT_EQ(units.size(), 2);
  EXPECT_EQ(units[1].Text(units[1].texts[1]), "second");
  EXPECT_TRUE(units[1].kernels[1].ready && units[1].kernels[1].id == 7);
  for (std::size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_THROW(ReadUnits(bytes.substr(0, size), "lib.so"), Error);
  }
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 1;
    try {
      for (const Unit& unit : ReadUnits(damaged, "lib.so"))
        EXPECT_EQ(unit.Text(unit.texts.at(1)), "second");
    } catch (const Error&) {
    }
  }
}

TEST(Unit, AGpuGetsWhatAnOrdinaryBuildWouldRunElseCodeOfItsOwn) {
  const Unit unit = SampleUnit();
  const auto choice = [&](int gpu) {
    const std::optional<Target> target = ChooseTarget(unit, gpu);
    return target ? target->text->arch + " " + target->arch : "";
  };
  EXPECT_EQ(choice(75), "");
  EXPECT_EQ(choice(89), "compute_80 sm_80");
  EXPECT_EQ(choice(90), "compute_90a sm_90a");
  EXPECT_EQ(choice(103), "compute_100f sm_103f");
  EXPECT_EQ(choice(120), "compute_80 sm_120");
}

TEST(Choice, AListHasCommentsAndRepeats) {
  EXPECT_THAT(ParseKernelList("# x\n _Z1b # y\n\n_Z1a\n_Z1b", "f"), ElementsAre("_Z1a", "_Z1b"));
  EXPECT_THROW(ParseKernelList("f<int>", "f"), InputError);
  EXPECT_EQ(ShortKernelName("_Z4fillILi1EEvPi"), "fill<1>");
}

}  // namespace
}  // namespace kiln::kernels
