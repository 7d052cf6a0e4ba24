// Types that a program has without naming them.
#include "prune/needs.h"

namespace kiln::prune {
namespace {

TEST(Types, AreCompleteHoweverTheyAreReached) {
  const std::vector<Need> needs = {
      {"structured binding",
       "struct Pad { int pad = 0; }; struct Base { int id = 1; }; struct Derived : Pad, Base"
       " {}; struct Found { Derived* node; int n; };",
       "int run() { alignas(8) static int raw[2] = {0, 1}; void* bytes[2] = {raw}; auto [p, "
       "n] = *(lib::Found*)bytes; return ((lib::Base*)p)->id; }"},
      {"structured binding and a trait", "struct A {}; struct Found { A* node; };",
       "int run() { auto [p] = lib::Found(); return whole(p); }",
       "template <class T, int = sizeof(T)> constexpr int whole(T*) { return 1; } constexpr "
       "int whole(...) { return 0; }"},
      {"if constexpr", "struct A {}; A* get();",
       "int run() { if constexpr (whole(decltype(lib::get())())) return 1; return 0; }",
       "template <class T, int = sizeof(T)> constexpr int whole(T*) { return 1; } constexpr "
       "int whole(...) { return 0; }"},
      {"static_assert", "struct A {}; A* get();",
       "template <class T> struct Once { static constexpr int v = whole(T()); }; "
       "static_assert(Once<decltype(lib::get())>::v >= 0); int run() { return 1; }",
       "template <class T, int = sizeof(T)> constexpr int whole(T*) { return 1; } constexpr "
       "int whole(...) { return 0; }"},
      {"parameter that is deduced", "struct A {}; void take(A*);",
       "template <class T> int ask(void (*)(T)) { return whole(T()); } int run() { return "
       "ask(decltype(&lib::take)()); }",
       "template <class T, int = sizeof(T)> constexpr int whole(T*) { return 1; } constexpr "
       "int whole(...) { return 0; }"},
      {"parameter of a member that is deduced", "struct A {}; struct B { void take(A&); };",
       "template <class T> int ask(void (lib::B::*)(T&)) { return whole((T*)0); } int run() "
       "{ return ask(decltype(&lib::B::take)()); }",
       "template <class T, int = sizeof(T)> constexpr int whole(T*) { return 1; } constexpr "
       "int whole(...) { return 0; }"},
      {"member that a conversion template initialises", "struct A {}; struct Found { A* node; };",
       "int seen; struct Any { template <class T> operator T*() { seen = whole((T*)0); "
       "return 0; } }; int run() { lib::Found found{Any()}; return seen; }",
       "template <class T, int = sizeof(T)> constexpr int whole(T*) { return 1; } constexpr "
       "int whole(...) { return 0; }"},
      {"shared_ptr in an alias",
       "template <class T> struct shared_ptr { T* p; }; struct A {}; using Ptr = "
       "shared_ptr<A>;",
       "int run() { if constexpr (whole(lib::Ptr().p)) return 1; return 0; }",
       "template <class T, int = sizeof(T)> constexpr int whole(T*) { return 1; } constexpr "
       "int whole(...) { return 0; }"},
  };
  ExpectAllMet(needs);
}

TEST(Types, ThatArgumentsCanBecomeKeepTheirOverloads) {
  const std::vector<Need> needs = {
      {"braces where another argument deduces",
       "template <class T> struct Vec { T x, y; }; struct Dims { Dims(int, int) {} }; inline"
       " int mix(Dims, double) { return 0; } template <class T> int mix(const Vec<T>&, T) { "
       "return 1; }",
       "int run() { return lib::mix({1, 2}, 3); }"},
      {"braces for a pointer",
       "inline int mix(long, long) { return 0; } template <class T> struct Vec {}; template "
       "<class T> int mix(Vec<T>*, T) { return 1; }",
       "int run() { return lib::mix({}, 3); }"},
      {"braces for an empty pack",
       "void take(int); template <class... T> struct Tuple {}; template <class... T> void "
       "take(Tuple<T...>, int);",
       "template <class T> auto can(T t, int) -> decltype(lib::take({}, t), 1) { return 1; }"
       " int can(...) { return 0; } int run() { return can(2, 0); }"},
      {"braces after a compound assignment",
       "template <class T> struct Sum {}; struct Dims { Dims(int, int); }; int "
       "operator+=(Dims&, Dims&); template <class T> struct Vec { T x, y; }; template <class"
       " T> int operator+=(Sum<T>&, Vec<T>);",
       "template <class T> auto can(T t, int) -> decltype(t += {1, 2}, 1) { return 1; } int "
       "can(...) { return 0; } int run() { return can(lib::Sum<int>(), 0); }"},
      {"aggregate after a compound assignment",
       "struct Sum {}; int operator+=(Sum&, Sum&); struct Vec { int x, y; }; int "
       "operator+=(Sum&, Vec);",
       "template <class T> auto can(T t, int) -> decltype(t += {1, 2}, 1) { return 1; } int "
       "can(...) { return 0; } int run() { return can(lib::Sum(), 0); }"},
      {"overloaded function as an argument",
       "void take(int); template <class T> struct Fn { Fn(T (*)(T)); }; template <class T> "
       "void take(Fn<T>, T);",
       "int two(int); int two(char); template <class T> auto can(T t, int) -> "
       "decltype(lib::take(two, t), 1) { return 1; } int can(...) { return 0; } int run() { "
       "return can(2, 0); }"},
      {"conversion template to a class", "void take(int, int); struct A {}; void take(A);",
       "template <class T> auto can(T t, int) -> decltype(lib::take(t), 1) { return 1; } int"
       " can(...) { return 0; } int run() { return can(Any(), 0); }",
       "struct Any { template <class T> operator T() const; };"},
      {"conversion template to an enumeration",
       "void take(int, int); enum class E {}; void take(E);",
       "template <class T> auto can(T t, int) -> decltype(lib::take(t), 1) { return 1; } int"
       " can(...) { return 0; } int run() { return can(Any(), 0); }",
       "struct Any { template <class T> operator T() const; };"},
      {"conversion template to a reference", "void take(int, int); struct A {}; void take(A&);",
       "template <class T> auto can(T t, int) -> decltype(lib::take(t), 1) { return 1; } int"
       " can(...) { return 0; } int run() { return can(Any(), 0); }",
       "struct Any { template <class T> operator T&() const; };"},
      {"conversion template that makes a call ambiguous",
       "void take(int); struct A {}; void take(A);",
       "template <class T> auto can(T t, int) -> decltype(lib::take(t), 1) { return 1; } int"
       " can(...) { return 0; } int run() { return !can(Any(), 0); }",
       "struct Any { template <class T> operator T() const; };"},
      {"reference that an alias makes const",
       "void take(int, int); struct A { A(int); }; using Const = const A; void take(Const&);",
       "template <class T> auto can(T t, int) -> decltype(lib::take(t), 1) { return 1; } int"
       " can(...) { return 0; } int run() { return can(2, 0); }"},
      {"constructor in a class that is not understood",
       "void take(int, int); struct A; void take(A); struct A { A(int); } *unused;",
       "template <class T> auto can(T t, int) -> decltype(lib::take(t), 1) { return 1; } int"
       " can(...) { return 0; } int run() { return can(2, 0); }"},
      {"alias that deduces nothing",
       "void take(int); struct A { A(int); }; template <class> using Same = A; template "
       "<class T> void take(Same<T>, T);",
       "template <class T> auto can(T t, int) -> decltype(lib::take(t, t), 1) { return 1; } "
       "int can(...) { return 0; } int run() { return can(2, 0); }"},
      {"overload that keeps a name from being deduced",
       "inline int f(int) { return 0; } template <class T> struct Vec {}; template <class T>"
       " int f(Vec<T>&);",
       "struct Fn { Fn(int (*)(int)) {} }; int call(Fn) { return 1; } template <class F> int"
       " call(F) { return 0; } int run() { return call(lib::f); }"},
      {"operator that is called by name",
       "struct Out {}; int operator-(Out&, Out&); struct A { int x; }; int operator-(Out&, "
       "A);",
       "template <class T> auto can(T t, int) -> decltype(lib::operator-(t, {1}), 1) { "
       "return 1; } int can(...) { return 0; } int run() { return can(lib::Out(), 0); }"},
      {"deduction guide with braces",
       "template <class T> struct Vec { T x, y; }; struct Dims { int x, y; }; template "
       "<class T> struct Box { template <class U> Box(Dims, U) {} enum { v = sizeof(T) }; };"
       " Box(Dims, double) -> Box<int>; template <class T> Box(Vec<T>, T) -> Box<char>;",
       "int run() { lib::Box box({1, 2}, 3); return box.v; }"},
  };
  ExpectAllMet(needs);
}

}  // namespace
}  // namespace kiln::prune
