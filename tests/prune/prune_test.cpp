#include <gmock/gmock.h>

#include <map>
#include <random>

#include "prune/line_marker.h"
#include "prune/program.h"

namespace kiln::prune {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string Kept(const std::string& library, const std::string& user, Pass pass = Pass::kHost) {
  return Prune(Joined(library, user), TestZones, {.pass = pass}).text;
}

TEST(Prune, TellsNamespacesApart) {
  const std::string text = Kept(
      "namespace a { inline int f() { return 11; } } namespace b { inline int f() { return 22; } }",
      "int x = a::f();");
  EXPECT_THAT(text, HasSubstr("11"));
  EXPECT_THAT(text, Not(HasSubstr("22")));
}

TEST(Prune, DropsMembersThatNobodyNamesButNotTheLayout) {
  const std::string text =
      Kept("struct A { int data; void dead() {} virtual void slot(); using type = int; };", "A a;");
  EXPECT_THAT(text, AllOf(HasSubstr("int data;"), HasSubstr("slot"), Not(HasSubstr("dead"))));
}

TEST(Prune, LeavesTheUsersCodeAlone) {
  const std::string text = Joined("", "inline int never_called() { return 1; }");
  const Pruned pruned = Prune(text, TestZones, {});
  EXPECT_FALSE(pruned.changed);
  EXPECT_EQ(pruned.text, text);
}

TEST(Prune, APragmaGoesWithWhatItBindsTo) {
  const std::string text = Kept(
      "#pragma nv_exec_check_disable\ninline void dead() {\n#pragma unroll\nfor (;;) {} }\n"
      "#pragma pack(1)\nconstexpr int kCount = 4;\nstruct A {};",
      "A a; void f() {\n#pragma unroll kCount\nfor (;;) {} }");
  EXPECT_THAT(text, AllOf(Not(HasSubstr("nv_exec")), Not(HasSubstr("unroll\n")),
                          HasSubstr("pack(1)"), HasSubstr("kCount = 4")));
}

TEST(Prune, AnUnknownPragmaKeepsWhatItStandsInOrBefore) {
  const std::string text = Kept(
      "inline void inside() {\n#pragma clang fp contract(off)\n}\n"
      "#pragma vendor hint\ninline void after() {} inline void dead() {}",
      "");
  EXPECT_THAT(text, AllOf(HasSubstr("inside"), HasSubstr("after"), Not(HasSubstr("dead"))));
}

TEST(Prune, NamespacesThatCannotBeFollowedLeaveTheTextUnchanged) {
  for (const char* user : {"extern \"C++\" using namespace a;", "extern \"C++\" namespace a {}"}) {
    const std::string text = Joined("namespace a { inline void dead() {} }", user);
    EXPECT_FALSE(Prune(text, TestZones, {}).changed) << user;
  }
}

TEST(Prune, AComparisonThatLooksLikeArgumentsSwallowsNothing) {
  const std::string library =
      "namespace other { template <class> struct kLess; } template <bool> struct Tag {};"
      "inline auto dead() -> Tag<kLess < 2> { return {}; }"
      "template <class> int f() { return 11; } template <> inline int f<int>() { return 22; }";
  EXPECT_THAT(Kept(library, "int x = f<int>();"), AllOf(HasSubstr("11"), HasSubstr("22")));
}

TEST(Prune, ACFunctionIsTheSameInEveryNamespace) {
  EXPECT_THAT(Kept("namespace a { extern \"C\" int f(); }"
                   "namespace b { extern \"C\" inline int f() { return 11; } }",
                   "int x = a::f();"),
              HasSubstr("11"));
}

TEST(Prune, AssemblyKeepsWhatItsMangledNamesSpell) {
  const std::string text =
      Kept("namespace lib { static void f() {} static void add() {} }",
           "void g() { asm volatile(\"add %eax, %eax\\n\\tcall _ZN3libL1fEv\"); }");
  EXPECT_THAT(text, AllOf(HasSubstr("void f()"), Not(HasSubstr("void add()"))));
}

TEST(Prune, TheDevicePassKeepsWhatInstantiatesGpuCode) {
  const std::string mine = "template <class T> __attribute__((global)) void mine() {}\n";
  const std::string library = R"(
template <int N> __attribute__((device)) int scratch[N];
template <int N> struct Table { __attribute__((constant)) static constexpr int row[N] = {}; };
template <class T> struct Launcher { void go() { mine<T><<<1, 1>>>(); } };
Launcher<int>& launcher();
inline void variable() { address(scratch<11>); }
inline void member() { address(Table<22>::row); }
inline void through_a_prototype() { launcher().go(33); }
inline void users_kernel() { mine<char><<<44, 1>>>(); }
inline int host_only() { return 55; })";
  const std::string text =
      Prune("# 0 \"main.cpp\"\n" + mine + Joined(library, "int x = host_only();"), TestZones,
            {.pass = Pass::kDevice})
          .text;
  EXPECT_THAT(text, AllOf(HasSubstr("<11>"), HasSubstr("<22>"), HasSubstr("(33)"),
                          HasSubstr("<44,"), Not(HasSubstr("55"))));
}

constexpr const char* kKernelLibrary = R"(
template <class T> __attribute__((global)) void kernel(T) {}
template <class T> struct Launcher { void go() { kernel<T><<<1, 1>>>(T()); } };
inline void launches() { Launcher<int>().go(); }
inline void uncalled() { void (*pointer)(char) = kernel<char>; }
inline int host_only() { return 11; }
__attribute__((device)) int both(int);
inline int both(int) { return 22; }
__attribute__((device)) constexpr int on_gpu = 33;
)";

TEST(Prune, TheDevicePassKeepsWhatReachesAKernel) {
  const Pruned pruned =
      Prune(Joined(kKernelLibrary, "int f() { launches(); return host_only() + both(1); }"),
            TestZones, {.pass = Pass::kDevice});
  EXPECT_THAT(pruned.text, AllOf(HasSubstr("Launcher<int>().go()"), HasSubstr("kernel<char>"),
                                 HasSubstr("22"), HasSubstr("33")));
  EXPECT_THAT(pruned.text, AllOf(HasSubstr("host_only"), Not(HasSubstr("11"))));
  EXPECT_EQ(pruned.device_variables, Strings{"::on_gpu"});
}

TEST(Prune, TheHostPassKeepsTheDeviceHalfsVariables) {
  const std::string text = Joined("constexpr int on_gpu = 33;", "");
  EXPECT_THAT(Prune(text, TestZones, {}).text, Not(HasSubstr("33")));
  EXPECT_THAT(Prune(text, TestZones, {.device_variables = {"::on_gpu"}}).text, HasSubstr("33"));
}

// The file, line and column of each word that starts with "at".
std::map<std::string, std::string> Places(const std::string& text) {
  std::map<std::string, std::string> places;
  std::string file;
  int number = 0;
  for (const std::string& line : SplitLines(text)) {
    if (const std::optional<LineMarker> marker = LineMarker::Parse(line)) {
      file = marker->file;
      number = marker->line;
      continue;
    }
    for (std::size_t at = 0; (at = line.find(" at", at)) != std::string::npos; ++at) {
      places[line.substr(at, line.find('(', at) - at)] =
          file + ":" + std::to_string(number) + ":" + std::to_string(at);
    }
    ++number;
  }
  return places;
}

TEST(Prune, EveryTokenKeepsItsPlace) {
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    std::string library;
    std::string user = "void f() {";
    std::size_t used = 0;
    for (int i = 0; i < 30; ++i) {
      const std::string name = "at" + std::to_string(i);
      const Strings gaps = {" ",
                            "\n",
                            std::string(12, '\n'),
                            "\n# 70 \"library.h\"\n",
                            "\n#pragma GCC diagnostic push\n",
                            "\n#pragma GCC diagnostic pop\n"};
      const std::string declaration = "inline void " + name + "() {" + gaps[random() % 4] + "}";
      library += random() % 5 == 0
                     ? "\n# 1 \"inner/library.h\" 1\n" + declaration + "\n# 9 \"library.h\" 2\n"
                     : declaration;
      library += gaps[random() % gaps.size()];
      if (random() % 3 != 0) continue;
      user += "::" + name + "();";
      ++used;
    }
    const std::string text = Joined(library, user + "}");
    const auto places = Places(Prune(text, TestZones, {}).text);
    EXPECT_EQ(places.size(), used);
    EXPECT_THAT(places, testing::IsSubsetOf(Places(text)));
  }
}

TEST(Prune, TextWithANulComesBackUnchanged) {
  const std::string library = std::string("inline void unused() {} int") + '\0' + " x;";
  EXPECT_FALSE(Prune(Joined(library, "int y;"), TestZones, {}).changed);
}

TEST(Prune, AnyTextKeepsTheUsersPart) {
  std::mt19937 random(4);
  const Strings words = SplitAny(
      "template < > class struct enum namespace using operator :: ~ a b ; ; , = : ( ) () {} {} [] "
      "-> friend extern \"C\" typedef requires static_assert * & 1 '");
  for (int round = 0; round < 5000; ++round) {
    std::string library;
    for (auto count = random() % 24; count > 0; --count)
      library += words[random() % words.size()] + " ";
    const std::string wrapped = round % 2 == 0 ? library : "struct a { " + library + "\n};";
    ASSERT_THAT(Kept(wrapped, "; a b(1, 2);"), HasSubstr("a b(1, 2);")) << library;
  }
}

}  // namespace
}  // namespace kiln::prune
