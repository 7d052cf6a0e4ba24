// Tables that can go, and bodies that are dropped because no call seems to be theirs.
#include "prune/needs.h"

namespace kiln::prune {
namespace {

// Whether `marked()`, which the library declares, is still mentioned after that.
bool KeepsMark(const std::string& library, const std::string& user, Depth depth = Depth::kDeep,
               const std::string& standard = "") {
  const std::string text = "# 0 \"main.cpp\"\n# 1 \"/c++/std.h\" 1\n" + standard +
                           "\n# 1 \"main.cpp\" 2\n" + Joined("int marked(); " + library, user);
  return Contains(Prune(text, TestZones, {.depth = depth}).text, "marked");
}

TEST(Tables, GoWithAllThatTheyName) {
  const std::string types =
      "typedef int (*Call)(); struct Def { const char* name; Call call; int flags; }; typedef "
      "struct { int id; void* to; } Slot; typedef struct { Slot* first; long size; } Spec; "
      "namespace in { inline int f() { return marked(); } } ";
  for (const char* tables :
       {"static Def defs[] = {{\"f\", in::f, 1 | (1UL << 9)}, {nullptr, nullptr, 0}};",
        "static Slot slots[] = {{1, reinterpret_cast<void*>(in::f)}}; const Spec spec = {slots, "
        "sizeof(Def)};",
        "static void* const pointer = (void*)in::f;"}) {
    EXPECT_FALSE(KeepsMark(types + tables, "", Depth::kCautious)) << tables;
  }
  const std::string defs = "static Def defs[] = {{\"f\", in::f}};";
  EXPECT_TRUE(KeepsMark(types + defs, "int run() { return defs[0].call(); }"));
}

TEST(Tables, StayIfAnythingInThemRuns) {
  const std::string library =
      "inline int count = 0; inline int next() { return ++count; } struct Up { Up() { next(); } }; "
      "struct Counts { operator int() const { return next(); } }; struct Row { int n; }; ";
  Strings libraries;
  for (const char* table :
       {"struct R { int n; Up up; }; static R r = {1};",

        "typedef struct { int n; Up const up[1]; } R; static R r[] = {{1}};",
        "struct R { int n; int m = next(); }; static R r = {1};",
        "struct R : Up { }; static R r = {};", "static Row r = {next()};",
        "static Row r = {(next)()};", "static Row r = {(*next)()};",
        "constexpr Counts c{}; static Row r = {c};",
        "constexpr Counts c{}; static Row r = {static_cast<int>(c)};",
        "constexpr Counts c[1] = {}; static Row r = {*c};",
        "namespace in { constexpr Counts a{}, next{}; static Row r = {next}; }",
        "namespace in { typedef Up Other, Row; static Row r = {}; }",
        "inline int operator\"\"_n(unsigned long long) { return next(); } static Row r = {1_n};"}) {
    libraries.push_back(library + table);
  }
  std::vector<Need> needs;
  for (const std::string& text : libraries)
    needs.push_back({"table", text.c_str(), "int run() { return lib::count; }"});
  ExpectAllMet(needs, "c++17");
}

TEST(Tables, StayIfExported) {
  for (const char* table :
       {"Row r = {marked};", "extern const Row r = {marked};",
        "extern const Row r; const Row r = {marked};", "const Row* p = (const Row*)marked;"}) {
    EXPECT_TRUE(KeepsMark(std::string("struct Row { int (*f)(); }; ") + table, "")) << table;
  }
}

TEST(Guesses, DropBodiesThatNoCallFits) {
  const std::vector<std::pair<const char*, const char*>> programs = {
      {"struct A { int f() { return 1; } }; struct B { int f(int) { return marked(); } };",
       "int run(A a, B) { return a.f(); }"},
      {"struct B { int f(int); }; inline int B::f(int) { return marked(); } "
       "struct C : B { int f; C() : f(1) {} bool g() { return f < 2; } };",
       "bool run() { return C().g(); } template <class T> int id(T t) { return t.f; }"},
      {"namespace n { int f(int); } struct B { int f(int) { return marked(); } };",
       "int run(B) { return n::f(1); }"},
      {"struct A {}; struct L { L(int); }; inline int f(A) { return 1; } inline int f(L) { return "
       "marked(); }",
       "int run(A a) { return f(a); }"},
      {"namespace n { struct A {}; struct L { L(A); }; int f(A, int); inline int f(L, long) { "
       "return marked(); } }",
       "int run(n::A a) { return f(a, 1); }"},
      {"namespace n { int other; template <class T> int f(T) { return marked(); } } int f(int);",
       "int run() { return f(n::other); }"},
      {"struct P { virtual void g(); int operator()() { return marked(); } };",
       "void run(P* p) { p->g(); }"}};
  for (const auto& [library, user] : programs) {
    EXPECT_FALSE(KeepsMark(library, user)) << library;
    EXPECT_TRUE(KeepsMark(library, user, Depth::kCautious)) << library;
  }
}

TEST(Guesses, TheStandardLibraryCallsOnlyWhatItRequires) {
  for (const std::string name : {"before", "lock"}) {
    EXPECT_EQ(KeepsMark("struct B { int " + name + "() { return marked(); } };",
                        "int run(B, int x) { return g(x); }", Depth::kDeep,
                        "template <class T> int g(T t) { return t." + name + "(); }"),
              name == "lock");
  }
}

// A wrong guess costs a second compile. These would not link after one.
TEST(Guesses, SpareOrdinaryCalls) {
  ExpectAllMet({
      {"default", "struct S { int f(int, int = 2) { return 1; } };",
       "int run() { return lib::S().f(1); }"},
      {"default in the class", "struct S { int f(int = 1); }; inline int S::f(int n) { return n; }",
       "int run() { return lib::S().f(); }"},
      {"default in a prototype", "int f(int = 1); inline int f(int n) { return n; }",
       "int run() { return lib::f(); }"},
      {"void", "inline int f(void) { return 1; }", "int run() { return lib::f(); }"},
      {"pack", "inline int f(int, int) { return 1; }",
       "template <class... T> int g(T... x) { return lib::f(x...); } int run() { return g(1, 2); "
       "}"},
      {"empty pack", "template <class... T> int f(int, T...) { return 1; }",
       "int run() { return lib::f(1); }"},
      {"comma in a type", "template <int, int> struct P {}; inline int f(P<1, 2>) { return 1; }",
       "int run() { return lib::f(lib::P<1, 2>()); }"},
      {"comparisons", "inline int f(bool, bool) { return 1; }",
       "int a = 0; int run() { return lib::f(a < 1, 2 > a); }"},
      {"assignment", "inline int f(int, int) { return 1; }",
       "int a; int run() { return lib::f(a = 1, 2); }"},
      {"pointer to member", "struct S { int f(int) { return 1; } };",
       "int run() { auto p = &lib::S::f; return (lib::S().*p)(1); }"},
      {"static member as a value",
       "struct S { static int f(int); }; inline int S::f(int n) { return n; }",
       "int run() { auto p = lib::S::f; return p(1); }"},
      {"in parentheses", "struct S { int max() { return 1; } };",
       "int run() { lib::S s; return (s.max)(); }"},
      {"using in a member", "inline int f(int) { return 1; }",
       "struct S { int f() { using lib::f; return f(1); } }; int run() { return S().f(); }"},
      {"by a derived argument", "struct B {}; struct D : B {}; inline int f(B&, int) { return 1; }",
       "int run() { lib::D d; return f(d, 1); }"},
      {"in an initialiser", "inline int f(int) { return 1; } struct S { int n; S() : n(f(1)) {} };",
       "int run() { return lib::S().n; }"},
  });
}

}  // namespace
}  // namespace kiln::prune
