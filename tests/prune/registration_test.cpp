// Libraries that register something at load, although nothing calls or names it.
#include "prune/needs.h"

namespace kiln::prune {
namespace {

TEST(Registration, ByInstantiationStays) {
  const std::vector<Need> needs = {
      {"base class",
       "inline int count = 0; template <int*> struct Touch {}; template <class T> struct "
       "Auto { static inline int id = ++count; using touch = Touch<&id>; }; struct Op : "
       "Auto<Op> {};",
       "int run() { return lib::count; }"},
      {"data member",
       "inline int count = 0; template <int*> struct Touch {}; template <class T> struct "
       "Auto { static inline int id = ++count; using touch = Touch<&id>; }; struct Op { "
       "Auto<int> member; };",
       "int run() { return lib::count; }"},
      {"base of a class that is used",
       "inline int count = 0; template <int*> struct Touch {}; template <class T> struct "
       "Auto { static inline int id = ++count; using touch = Touch<&id>; }; template <class "
       "T> struct Op : Auto<T> {};",
       "lib::Op<int> op; int run() { return lib::count; }"},
      {"member that is defined outside",
       "inline int count = 0; template <int*> struct Touch {}; template <class T> struct "
       "Auto { static int id; using touch = Touch<&id>; }; template <class T> int "
       "Auto<T>::id = ++count; struct Op : Auto<Op> {};",
       "int run() { return lib::count; }"},
      {"alias",
       "inline int count = 0; template <int*> struct Touch {}; template <class T> struct "
       "Auto { static inline int id = ++count; using touch = Touch<&id>; }; using Id = "
       "Touch<&Auto<int>::id>;",
       "int run() { return lib::count; }"},
      {"assertion",
       "inline int count = 0; template <int*> struct Touch {}; template <class T> struct "
       "Auto { static inline int id = ++count; using touch = Touch<&id>; }; struct Dead; "
       "static_assert(sizeof(Auto<Dead>) > 0);",
       "int run() { return lib::count; }"},
      {"constant",
       "inline int count = 0; template <int*> struct Touch {}; template <class T> struct "
       "Auto { static inline int id = ++count; using touch = Touch<&id>; }; constexpr int "
       "kSize = sizeof(Auto<int>);",
       "int run() { return lib::count; }"},
      {"enumerator",
       "inline int count = 0; template <int*> struct Touch {}; template <class T> struct "
       "Auto { static inline int id = ++count; using touch = Touch<&id>; }; enum { kSize = "
       "sizeof(Auto<int>) };",
       "int run() { return lib::count; }"},
      {"specialisation",
       "inline int count = 0; template <int*> struct Touch {}; template <class T> struct "
       "Auto { static inline int id = ++count; using touch = Touch<&id>; }; template <class>"
       " struct Is; struct Dead; template <> struct Is<Dead> : Auto<Dead> {};",
       "int run() { return lib::count; }"},
      {"result of a prototype",
       "inline int count = 0; template <class T> struct Reg { static inline int id = "
       "++count; int get() { return id; } }; Reg<int>& find(); inline int never() { return "
       "find().get(); }",
       "int run() { return lib::count; }"},
      {"variable template",
       "inline int count = 0; template <class T> int id = ++count; inline int never() { "
       "return id<int>; }",
       "int run() { return lib::count; }"},
      {"constant without an initialiser",
       "inline int count = 0; struct Up { Up() { ++count; } }; template <class T> struct Reg"
       " { static const Up up; }; template <class T> const Up Reg<T>::up; inline auto* "
       "never() { return &Reg<int>::up; }",
       "int run() { return lib::count; }"},
      {"attribute used",
       "inline int count = 0; template <class T> struct Reg { __attribute__((used)) static "
       "inline int id = ++count; }; struct Op : Reg<Op> {};",
       "int run() { return lib::count; }"},
      {"attribute constructor",
       "inline int count = 0; template <class T> struct Reg { __attribute__((constructor)) "
       "static void early() { ++count; } }; inline auto* never() { return &Reg<int>::early; "
       "}",
       "int run() { return lib::count; }"},
      {"operator",
       "inline int count = 0; template <class T> struct Reg { static inline int id = "
       "++count; }; struct Out {}; template <class T> int operator<<(Out, T) { return "
       "Reg<T>::id; } inline int never() { return Out() << 1; }",
       "int run() { return lib::count; }"},
      {"call into another library",
       "inline int count = 0; template <class T> struct Reg { static inline int id = "
       "++count; }; } namespace other { struct A {}; template <class T> int hook(A, T) { "
       "return lib::Reg<T>::id; } } namespace lib { inline int never() { return "
       "hook(other::A(), 1); }",
       "int run() { return lib::count; }"},
      {"two declarators",
       "inline int count = 0; template <class T> struct Reg { static inline int zero = 0, id"
       " = ++count; }; inline int never() { return Reg<int>::id; }",
       "int run() { return lib::count; }"},
      {"class that is not understood",
       "inline int count = 0; template <class T> struct Reg { static inline int id = "
       "++count; }; struct Op { template <class T> static int get() { return Reg<T>::id; } }"
       " op; inline int never() { return Op::get<int>(); }",
       "int run() { return lib::count; }"},
      {"the user's template", "inline int never() { return Reg<int>::id; }",
       "int run() { return count; }",
       "inline int count = 0; template <class T> struct Reg { static inline int id = "
       "++count; }; "},
      {"initialiser in parentheses",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; enum class Type { Half }; template <class T> struct Reg "
       "{ static Register r; }; template <class T> Register Reg<T>::r(Type::Half); inline "
       "auto* never() { return &Reg<int>::r; }",
       "int run() { return lib::count; }"},
      {"friend that an instantiation defines",
       "template <int> struct Key { friend auto flag(Key); }; template <int N> struct Set { "
       "friend auto flag(Key<N>) { return 1; } }; struct Trigger : Set<0> {};",
       "template <class T> auto can(T t, int) -> decltype(flag(t), 1) { return 1; } int "
       "can(...) { return 0; } int run() { return can(lib::Key<0>(), 0); }"},
  };
  ExpectAllMet(needs);
}

TEST(Registration, IsNotReadAsAPrototype) {
  const std::vector<Need> needs = {
      {"scoped enumerator",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; enum class Type { Half }; static Register r(Type::Half);",
       "int run() { return lib::count; }"},
      {"enumerator in a class",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; struct Type { enum { Half }; }; static Register "
       "r(Type::Half);",
       "int run() { return lib::count; }"},
      {"static member",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; struct Type { static constexpr int Half = 0; }; static "
       "Register r(Type::Half);",
       "int run() { return lib::count; }"},
      {"member of a class that is not understood",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; typedef struct Tag { enum { Half }; } Type; static "
       "Register r(Type::Half);",
       "int run() { return lib::count; }"},
      {"enumerator in a typedef",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; namespace in { typedef enum { Half } Type; static "
       "Register r(Half); }",
       "int run() { return lib::count; }"},
      {"second declarator",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; namespace in { const int zero = 0, Half = 0; static "
       "Register r(Half); }",
       "int run() { return lib::count; }"},
      {"member of an anonymous union",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; namespace in { static union { int Half; }; static "
       "Register r(Half); }",
       "int run() { return lib::count; }"},
      {"product",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; enum class Type { Half }; constexpr int operator*(Type, "
       "int) { return 0; } const int two = 2; static Register r(Type::Half * two);",
       "int run() { return lib::count; }"},
      {"cast of a dereference",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; const int zero = 0; const int* const p = &zero; static "
       "Register r(int(*p) + 1);",
       "int run() { return lib::count; }"},
      {"extension",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; const int zero = 0; static Register r(__extension__ "
       "zero);",
       "int run() { return lib::count; }"},
      {"comparisons",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; struct Two { Two(bool, bool) { ++count; } }; const int a"
       " = 0, b = 0, c = 0, d = 0; static Two r(a < b, c > d);",
       "int run() { return lib::count; }"},
      {"prototype that might have been a variable",
       "struct Z {}; template <class T> char (&size(T (&)[3]))[3]; template <class T> Z "
       "conj(T (&)[3]); struct Half {}; enum class Type { Half }; namespace in { const int "
       "Half = 0; } Z conj(Half);",
       "template <class T> auto can(T t, int) -> decltype(conj(t), 1) { return 1; } int "
       "can(...) { return 0; } int run() { return can(lib::Half(), 0); }"},
  };
  ExpectAllMet(needs);
}

TEST(Registration, IsNotReadAsAPrototypeInCxx20) {
  const std::vector<Need> needs = {
      {"using enum",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; enum class Type { Half }; namespace in { using enum "
       "Type; static Register r(Half); }",
       "int run() { return lib::count; }"},
      {"using-declaration of an enumerator",
       "inline int count = 0; struct Half {}; struct Register { template <class T> "
       "Register(T) { ++count; } }; enum class Type { Half }; namespace in { using "
       "Type::Half; static Register r(Half); }",
       "int run() { return lib::count; }"},
  };
  ExpectAllMet(needs, "c++20");
}

}  // namespace
}  // namespace kiln::prune
