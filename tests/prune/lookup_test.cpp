// Names that mean something else than they seem to, or are looked up somewhere else.
#include "prune/needs.h"

namespace kiln::prune {
namespace {

TEST(Lookup, SeesThroughWhatOnlySeemsToHide) {
  const std::vector<Need> needs = {
      {"using-declaration in a member of that name",
       "struct Z {}; inline int conj(Z) { return 1; }",
       "struct W { int conj(); }; int W::conj() { using util::conj; return conj(lib::Z()); }"
       " int run() { return W().conj(); }",
       "namespace util { template <class T> int conj(T) { return 0; } }"},
      {"the same in a library's template",
       "struct Z {}; inline int conj(Z) { return 1; } template <class T> struct W { int "
       "conj() { using util::conj; return conj(T()); } };",
       "int run() { return lib::W<lib::Z>().conj(); }",
       "namespace util { template <class T> int conj(T) { return 0; } }"},
      {"the same in a lambda of a nested class",
       "struct Z {}; inline int conj(Z) { return 1; } struct W { int conj; struct In { int "
       "go() { return [] { using util::conj; return conj(Z()); }(); } }; };",
       "int run() { return lib::W::In().go(); }",
       "namespace util { template <class T> int conj(T) { return 0; } }"},
      {"using-declaration under a parameter", "struct Z {}; inline int conj(Z) { return 1; }",
       "int f(int conj) { { using util::conj; return conj(lib::Z()); } } int run() { return "
       "f(0); }",
       "namespace util { template <class T> int conj(T) { return 0; } }"},
      {"using-declaration under a local", "struct Z {}; inline int conj(Z) { return 1; }",
       "int run() { int conj = 0; { using util::conj; return conj(lib::Z()); } }",
       "namespace util { template <class T> int conj(T) { return 0; } }"},
      {"using-declaration of several names", "struct Z {}; inline int conj(Z) { return 1; }",
       "struct W { int conj(); }; int W::conj() { using util::other, util::conj; return "
       "conj(lib::Z()); } int run() { return W().conj(); }",
       "namespace util { template <class T> int conj(T) { return 0; } } namespace util { "
       "void other(); }"},
      {"using-declaration of an operator", "struct Z {}; inline int operator-(Z) { return 1; }",
       "struct W { int operator-(); }; int W::operator-() { using util::operator-; return "
       "operator-(lib::Z()); } int run() { return -W(); }",
       "namespace util { template <class T> int operator-(T) { return 0; } }"},
      {"function declared in a block",
       "inline int f() { int later(); return later(); } inline int later() { return 1; }",
       "int run() { return lib::f(); }"},
      {"the same in a member of that name",
       "struct W { int* later() { int* later(int); return later(1); } }; inline int* "
       "later(int) { static int one = 1; return &one; }",
       "int run() { return *lib::W().later(); }"},
      {"variable declared in a block",
       "struct W { int n = 0; int f() { extern int n; return n; } }; inline int n = 1;",
       "int run() { return lib::W().f(); }"},
      {"range of a loop",
       "struct Z {}; struct R { int v; int* begin() { return &v; } int* end() { return &v + "
       "1; } }; inline R split(Z) { return {1}; }",
       "template <class T> lib::R split(T) { return {0}; } int run() { for (int split : "
       "split(lib::Z())) { return split; } return 0; }"},
      {"range that is a variable",
       "constexpr int items[] = {1}; inline int f() { for (int items : items) { return "
       "items; } return 0; }",
       "int run() { return lib::f(); }", "constexpr int items[] = {0};"},
      {"declaration without braces",
       "constexpr int kBlock = 1; inline int f() { if (false) int kBlock = 0; return kBlock;"
       " }",
       "int run() { return lib::f(); }", "constexpr int kBlock = 0;"},
      {"parameter of a function type",
       "constexpr int kBlock = 1; inline int f() { int (*p)(int kBlock){kBlock ? nullptr : "
       "+[](int) { return 0; }}; return !p; }",
       "int run() { return lib::f(); }", "constexpr int kBlock = 0;"},
      {"product that is assigned to",
       "constexpr int kBlock = 1; struct P { int v; int& operator*(int n) { v = n; return w;"
       " } int w; }; inline int f() { P p; p * kBlock = 5; return p.v; }",
       "int run() { return lib::f(); }", "constexpr int kBlock = 0;"},
      {"template argument in an enumeration",
       "constexpr int kBlock = 1; template <int, int N, int> struct At { enum { v = N }; }; "
       "enum { kValue = At<0, kBlock, 0>::v };",
       "int run() { return lib::kValue; }", "constexpr int kBlock = 0;"},
      {"base that a member does not hide",
       "struct size { int v = 1; }; struct W { int size; struct In : size {}; };",
       "int run() { return lib::W::In().v; }", "struct size { int v = 0; };"},
      {"call whose template arguments are not understood",
       "struct Z {}; template <class> int conj(Z) { return 1; }",
       "struct { template <class> struct Odd {}; int go() { return conj<Odd<int>>(lib::Z());"
       " } } odd; int run() { return odd.go(); }",
       "template <class, class T> int conj(T) { return 0; }"},
      {"local type named as a namespace",
       "namespace detail {} struct A { static int f() { return 1; } }; struct B { static int"
       " f() { return 0; } }; struct C : B { static int f() { return 1; } };",
       "using namespace lib; int run() { typedef C detail; return detail::f(); }"},
      {"lambda with nothing before its specifiers",
       "namespace late { template <class T> int conj(T, int) { return 1; } inline auto get()"
       " { return [] __attribute__((cold)) () {}; } }",
       "template <class T> int conj(T, long) { return 0; } int run() { return "
       "conj(lib::late::get(), 0); }"},
      {"tag that is declared in passing",
       "template <class T> struct Box {}; namespace late { using Tagged = Box<struct Tag>; "
       "template <class T> int conj(T, int) { return 1; } }",
       "template <class T> int conj(T, long) { return 0; } int run() { return "
       "conj(lib::late::Tagged(), 0); }"},
  };
  ExpectAllMet(needs);
}

TEST(Lookup, FindsTheScopeOfABody) {
  const std::vector<Need> needs = {
      {"through a using-declaration", "constexpr int kBlock = 1;",
       "namespace lib { struct Mine { int block(); static int n; struct In; struct Nested { "
       "int block(); }; }; } using lib::Mine; int Mine::block() { return kBlock; } int run()"
       " { return Mine().block(); }",
       "constexpr int kBlock = 0;"},
      {"through an alias", "constexpr int kBlock = 1;",
       "namespace lib { struct Mine { int block(); static int n; struct In; struct Nested { "
       "int block(); }; }; } using Other = lib::Mine; int Other::block() { return kBlock; } "
       "int run() { return Other().block(); }",
       "constexpr int kBlock = 0;"},
      {"through a using-directive", "constexpr int kBlock = 1;",
       "namespace lib::inner { struct Mine { int block(); }; } using namespace lib::inner; "
       "int Mine::block() { return kBlock; } int run() { return Mine().block(); }",
       "constexpr int kBlock = 0;"},
      {"through a base class", "constexpr int kBlock = 1;",
       "namespace lib { struct Mine { int block(); static int n; struct In; struct Nested { "
       "int block(); }; }; } struct D : lib::Mine {}; int D::Nested::block() { return "
       "kBlock; } int run() { return D::Nested().block(); }",
       "constexpr int kBlock = 0;"},
      {"through a member alias", "constexpr int kBlock = 1;",
       "namespace lib { struct Mine { int block(); static int n; struct In; struct Nested { "
       "int block(); }; }; } struct H { using T = lib::Mine; }; int H::T::block() { return "
       "kBlock; } int run() { return H::T().block(); }",
       "constexpr int kBlock = 0;"},
      {"initialiser of a static member", "constexpr int kBlock = 1;",
       "namespace lib { struct Mine { int block(); static int n; struct In; struct Nested { "
       "int block(); }; }; } using lib::Mine; int Mine::n = kBlock; int run() { return "
       "Mine::n; }",
       "constexpr int kBlock = 0;"},
      {"nested class", "constexpr int kBlock = 1;",
       "namespace lib { struct Mine { int block(); static int n; struct In; struct Nested { "
       "int block(); }; }; } using lib::Mine; struct Mine::In { int v = kBlock; }; int run()"
       " { return Mine::In().v; }",
       "constexpr int kBlock = 0;"},
      {"operator", "inline int operator-(Z, int) { return 1; }",
       "namespace lib { struct Mine { int block(); static int n; struct In; struct Nested { "
       "int block(); }; }; } using lib::Mine; int Mine::block() { return Z() - 0; } int "
       "run() { return Mine().block(); }",
       "struct Z { operator int() const { return 0; } };"},
      {"specialised member",
       "constexpr int kBlock = 1; template <class T> struct A { int block() { return 0; } };",
       "using lib::A; template <> int A<int>::block() { return kBlock; } int run() { return "
       "A<int>().block(); }",
       "constexpr int kBlock = 0;"},
      {"in the library",
       "namespace a { constexpr int kBlock = 1; struct A { int block(); }; } using B = a::A;"
       " inline int B::block() { return kBlock; }",
       "int run() { return lib::a::A().block(); }", "constexpr int kBlock = 0;"},
      {"function-try-block", "constexpr int kBlock = 1; int f();",
       "int lib::f() try { return kBlock; } catch (...) { return 0; } int run() { return "
       "lib::f(); }",
       "constexpr int kBlock = 0;"},
      {"definition that is not understood", "constexpr int kBlock = 1; int f();",
       "typedef int I; __attribute__((unused)) __typeof__ (1) lib::f() [[]] { return kBlock;"
       " } int run() { return lib::f(); }",
       "constexpr int kBlock = 0;"},
      {"parameter of a friend", "struct A { using T = char; static int f(T); };",
       "struct T; struct B { friend int lib::A::f(T); }; int run() { return 1; }"},
  };
  ExpectAllMet(needs);
}

TEST(Lookup, SurvivesOddDeclarations) {
  const std::vector<Need> needs = {
      {"using-directive after a function-try-block",
       "namespace ops { template <class T> int operator-(const T&, int) { return 1; } }",
       "int g() try { return 0; } catch (int) { return 0; } catch (...) { return 0; } using "
       "namespace lib::ops; int run() { return Z() - 0; }",
       "struct Z { operator int() const { return 0; } };"},
      {"the same after a constructor's",
       "namespace ops { template <class T> int operator-(const T&, int) { return 1; } }",
       "struct C { int v; C(); }; C::C() try : v(0) {} catch (...) {} using namespace "
       "lib::ops; int run() { return Z() - 0; }",
       "struct Z { operator int() const { return 0; } };"},
      {"using-directive after what is not understood",
       "namespace ops { template <class T> int operator-(const T&, int) { return 1; } }",
       "_Complex auto_fn(); auto g() -> decltype(0) (*)[sizeof 1] { return nullptr; } auto "
       "h() -> Box<1 < 2> { return {}; } using namespace lib::ops; int run() { return Z() - "
       "0; }",
       "struct Z { operator int() const { return 0; } }; template <bool> struct Box {};"},
      {"alias after what is not understood", "constexpr int kBlock = 1;",
       "constexpr int kLess = 0; auto h() -> Box<kLess < 2> { return {}; } namespace other ="
       " lib; int run() { return other::kBlock; }",
       "template <bool> struct Box {}; namespace x { template <class> struct kLess; }"},
      {"member definition after what is not understood", "constexpr int kBlock = 1;",
       "namespace lib { struct Mine { int block(); static int n; struct In; struct Nested { "
       "int block(); }; }; } constexpr int kLess = 0; auto h() -> Box<kLess < 2> { return "
       "{}; } int lib::Mine::block() { return kBlock; } int run() { return "
       "lib::Mine().block(); }",
       "constexpr int kBlock = 0; template <bool> struct Box {}; namespace x { template "
       "<class> struct kLess; }"},
      {"data member in two parentheses", "struct A { char c; int (*(p))(int); };",
       "int run() { return sizeof(lib::A) > 1; }"},
      {"second declarator",
       "namespace x { template <class> struct a; } constexpr int a = 0; constexpr int first "
       "= a < 1, kBlock = 2 > 1;",
       "namespace lib { int f() { return kBlock; } } int run() { return lib::f(); }",
       "constexpr int kBlock = 0;"},
      {"enumerator in an alias", "using E = enum { kBlock = 1 }; inline int f() { return kBlock; }",
       "int run() { return lib::f(); }", "constexpr int kBlock = 0;"},
      {"function that only assembly names",
       "extern \"C\" { static int need_in_assembly() { return 1; } }",
       "int other() asm(\"need_in_assembly\"); int run() { return other(); }"},
      {"function that only a weak reference names",
       "extern \"C\" { static int need_weakly() { return 1; } }",
       "static int other() __attribute__((weakref(\"need_weakly\"))); int run() { return other"
       " != nullptr; }"},
      {"layout pragma in a body",
       "inline void dead() {\n#pragma pack(1)\n} struct A { char c; int i; };\n#pragma pack()\n",
       "int run() { return sizeof(lib::A) == 5; }"},
  };
  ExpectAllMet(needs);
}

}  // namespace
}  // namespace kiln::prune
