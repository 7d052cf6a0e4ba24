// Programs that need declarations they never name. A pruner that loses one of them mostly still
// gives a program that compiles, and so each prints which way it went.
#include "prune/needs.h"

namespace kiln::prune {
namespace {

const std::vector<Need> kNeeds = {
    {"argument-dependent lookup",
     "namespace a { struct A {}; inline int pick(A) { return 1; } } inline a::A make() { return "
     "{}; }",
     "template <class T> int pick(T) { return 0; } int run() { return pick(lib::make()); }"},
    {"lookup at instantiation",
     "template <class T> int hook(T, long) { return 0; } template <class T> int call(T t) { return "
     "hook(t, 0); }"
     "namespace late { struct L {}; inline int hook(L, int) { return 1; } }",
     "int run() { return lib::call(lib::late::L{}); }"},
    {"lookup through a lambda",
     "template <class T> int pick(T, long) { return 0; } template <class T> int call(T t) { return "
     "pick(t, 0); }"
     "namespace late { template <class T> int pick(T, int) { return 1; } inline auto get() { "
     "return [] {}; } }",
     "int run() { return lib::call(lib::late::get()); }"},
    {"hidden friend", "struct A { friend int pick(A) { return 1; } };",
     "template <class T> int pick(T) { return 0; } int run() { return pick(lib::A{}); }"},
    {"friend defined later",
     "struct A { friend int pick(A); }; inline int use() { return pick(A{}); } inline int pick(A) "
     "{ return 1; }",
     "int run() { return lib::use(); }"},
    {"specialisation through an alias",
     "template <class T> struct Is { enum { v = 0 }; }; struct A {}; using B = A;"
     "template <> struct Is<B> { enum { v = 1 }; };",
     "int run() { return lib::Is<lib::A>::v; }"},
    {"specialisation under a condition",
     "template <class T> struct Big { static const bool v = sizeof(T) > 1; };"
     "template <class T, bool = true> struct Is { enum { v = 0 }; };"
     "template <class T> struct Is<T, Big<T>::v> { enum { v = 1 }; };",
     "int run() { return lib::Is<int>::v; }"},
    {"specialisation whose parameter hides a class",
     "struct T {}; template <class U> struct Is { enum { v = 0 }; }; template <class T> struct "
     "Is<T*> { enum { v = 1 }; };",
     "int run() { return lib::Is<int*>::v; }"},
    {"specialisation for a nested class",
     "template <class T> struct Is { enum { v = 0 }; }; struct A { struct In {}; static In get() { "
     "return {}; } };"
     "template <> struct Is<A::In> { enum { v = 1 }; };",
     "int run() { return lib::Is<decltype(lib::A::get())>::v; }"},
    {"function specialisation",
     "template <class T> int f(T) { return 0; } template <> inline int f(int) { return 1; }",
     "int run() { return lib::f(2); }"},
    {"member specialisation",
     "template <class T> struct A { int f() { return 0; } }; template <> inline int A<int>::f() { "
     "return 1; }",
     "int run() { return lib::A<int>().f(); }"},
    {"overload through a conversion",
     "struct Any { Any(int) {} }; inline int f(...) { return 0; } inline int f(const Any&) { "
     "return 1; }",
     "int run() { return lib::f(2); }"},
    {"overload through braces",
     "struct Two { int a, b; }; template <class T> int f(T) { return 0; } inline int f(const Two& "
     "two) { return two.b; }",
     "int run() { return lib::f({0, 1}); }"},
    {"overload through explicit arguments",
     "template <class T> struct Box { Box(int) {} }; template <class T> int f(...) { return 0; }"
     "template <class T> int f(const Box<T>&) { return 1; }",
     "int run() { return lib::f<char>(2); }"},
    {"overload whose address is taken", "struct A {}; inline int f(A&) { return 0; }",
     "int run() { auto* pointer = &lib::f; return pointer != nullptr; }"},
    {"detected operator through a conversion",
     "struct Out {}; struct Any { Any(int) {} }; void operator<<(Out&, Out&); inline void "
     "operator<<(Out&, const Any&) {}",
     "template <class T> auto can(lib::Out& out, T t, int) -> decltype(out << t, 1) { return 1; }"
     "int can(lib::Out&, ...) { return 0; } int run() { lib::Out out; return can(out, 2, 0); }"},
    {"detected member",
     "struct A { void odd(); using tag = int; }; template <class T> auto has(int) -> "
     "decltype(&T::odd, typename T::tag()) { return 1; }"
     "template <class T> int has(long) { return 0; }",
     "int run() { return lib::has<lib::A>(0); }"},
    {"detected completeness", "struct A; inline A* get() { return nullptr; } struct A {};",
     "template <class T, int = sizeof(T)> int whole(T*) { return 1; } int whole(...) { return 0; }"
     "int run() { return whole(lib::get()); }"},
    {"hiding by an operator that is not viable",
     "struct A { operator int() const { return 1; } }; namespace outer { inline int operator-(A, "
     "long) { return 0; }"
     "namespace inner { enum E {}; int operator-(E, E); inline int f() { return A{} - 0L; } } }",
     "int run() { return lib::outer::inner::f(); }"},
    {"derived-to-base conversion",
     "struct Base {}; struct Derived : Base {}; inline Derived* get() { return nullptr; }"
     "inline int f(void*) { return 0; } inline int f(Base*) { return 1; }",
     "int run() { return lib::f(lib::get()); }"},
    {"token pasting", "inline int get_one() { return 1; }\n#define GET(x) lib::get_##x()\n",
     "int run() { return GET(one); }"},
    {"overrider that does not say so",
     "struct Base { virtual int f() { return 0; } int call() { return f(); } };"
     "struct Mid : Base {}; struct Derived : Mid { int f(); }; inline int Derived::f() { return 1; "
     "}",
     "int run() { return lib::Derived().call(); }"},
    {"inherited name hides a function",
     "inline int f() { return 0; } struct Base { int f() { return 1; } }; struct D : Base { int "
     "g() { return f(); } };",
     "int run() { return lib::D().g(); }"},
    {"local class inherits", "struct Base { int f() { return 1; } };",
     "int f() { return 0; } int run() { struct D : lib::Base { int g() { return f(); } }; return "
     "D().g(); }"},
    {"a local hides only in its block",
     "inline int value(int) { return 1; } inline int value(long) { return 0; }"
     "inline int f() { { int value = 0; (void)value; } return value(2); }",
     "int run() { return lib::f(); }"},
    {"static registration",
     "inline int count = 0; struct Reg { Reg(int n) { count += n; } }; const int n = 1; static Reg "
     "reg(n);",
     "int run() { return lib::count; }"},
    {"static member registration",
     "inline int count = 0; struct Never { static inline int x = ++count; };",
     "int run() { return lib::count; }"},
    {"registration by an uncalled function",
     "inline int count = 0; template <class T> struct Reg { static int x; }; template <class T> "
     "int Reg<T>::x = ++count;"
     "template <class T> int touch() { return Reg<T>::x; } inline int never() { return "
     "touch<char>(); }",
     "int run() { return lib::count; }"},
    {"constructor attribute",
     "inline int count = 0; __attribute__((constructor)) static void early() { ++count; }",
     "int run() { return lib::count; }"},
    {"explicit instantiation",
     "inline int count = 0; template <class T> struct Reg { static int x; }; template <class T> "
     "int Reg<T>::x = ++count;",
     "template struct lib::Reg<int>; int run() { return lib::count; }"},
    {"range-for and structured bindings",
     "struct R { int v = 1; const int* begin() const { return &v; } const int* end() const { "
     "return &v + 1; } };",
     "int run() { int sum = 0; for (int v : lib::R()) sum += v; auto [one] = lib::R(); return sum "
     "* one; }"},
    {"literal suffixes",
     "constexpr int operator\"\"_km(unsigned long long) { return 1; } constexpr int operator\"\" "
     "_s(const char*, unsigned long) { return 1; }",
     "using namespace lib; int run() { return 1'0_km * \"x\"_s; }"},
    {"using-directive and alias in a function",
     "namespace a { inline int f(int) { return 1; } } namespace b { inline int g() { return 1; } }",
     "int f(long) { return 0; } int run() { using lib::a::f; namespace c = lib::b; using namespace "
     "c; return f(0) * c::g() * g(); }"},
    {"deduction guide",
     "template <class T> struct Box { Box(T) {} enum { v = sizeof(T) }; }; Box(int) -> Box<char>;",
     "int run() { lib::Box box(2); return box.v; }"},
    {"class-specific allocation",
     "inline int count = 0; struct A { static void* operator new(unsigned long) { static char c; "
     "++count; return &c; } };",
     "int run() { new lib::A; return lib::count; }"},
    {"layout pragma around dropped code",
     "\n#pragma pack(push, 1)\nstruct Dead { int x; };\nstruct A { char c; int i; };\n#pragma "
     "pack(pop)\nstruct B { char c; int i; };",
     "int run() { return sizeof(lib::A) == 5 && sizeof(lib::B) == 8; }"},
    {"raw string that looks like code",
     "inline const char* dead() { return R\"x(}\n# 1 \"a\" 1\n)\" )x\"; } inline int f() { return "
     "R\"(\n#{)\"[1] == '#'; }",
     "int run() { return lib::f(); }"},
    {"enumerator and trailing return type",
     "enum { kOne = 1 }; struct A { int v = kOne; }; inline auto get() -> A { return {}; }",
     "int run() { return lib::get().v; }"},
};

TEST(UnnamedNeeds, AreMet) { ExpectAllMet(kNeeds); }

TEST(UnnamedNeeds, ADroppedBodyThatIsCalledLeavesItsMark) {
  const Program program(
      "struct Out {}; struct Any { Any(int) {} }; inline int operator<<(Out&, const Any&) { return "
      "7; }",
      "int main() { Out out; printf(\"%d\", out << 2); }");
  EXPECT_TRUE(Contains(program.Output(Prune(program.text, TestZones, {}).text), kDroppedBodyTrap));
  EXPECT_EQ(program.Output(Prune(program.text, TestZones, {.depth = Depth::kCautious}).text), "7");
}

constexpr const char* kStandardLibraryUser = R"(
#include <algorithm>
#include <chrono>
#include <complex>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <sstream>
#include <variant>
using namespace std::literals;
struct Point {
  int x, y;
#if __cplusplus > 201703L
  auto operator<=>(const Point&) const = default;
#else
  bool operator<(const Point& other) const { return x < other.x; }
#endif
};
int main() {
  std::map<Point, std::variant<int, std::string>> map{{{2, 1}, 5}, {{1, 2}, "b"s}};
  for (const auto& [key, value] : map) std::visit([](auto& v) { std::cout << std::setw(3) << v; }, value);
  std::vector<std::shared_ptr<int>> numbers{std::make_shared<int>(2), std::make_shared<int>(1)};
  std::sort(numbers.begin(), numbers.end(), [](auto& a, auto& b) { return *a < *b; });
  std::ostringstream text;
  text << *numbers[0] << (1s + 5ms).count() << 2.0 * 1i << std::function<int()>([] { return 4; })();
  try {
    std::optional<int>().value();
  } catch (const std::exception& error) {
    std::cout << text.str() << error.what() << typeid(Point).name() << std::endl;
  }
})";

TEST(UnnamedNeeds, TheStandardLibraryBehavesTheSame) {
  for (const char* standard : {"c++17", "c++20"}) {
    const Program program("", kStandardLibraryUser, standard);
    const Pruned pruned = Prune(program.text, TestZones, {});
    EXPECT_LT(pruned.text.size(), program.text.size() * 3 / 4);
    EXPECT_EQ(program.Output(pruned.text), "  b  511005(0,2)4bad optional access5Point\n");
  }
}

}  // namespace
}  // namespace kiln::prune
