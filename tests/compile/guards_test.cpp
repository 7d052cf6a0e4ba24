#include "compile/safety/guards.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "prune/program.h"

namespace kiln::compile {
namespace {

// What the first guard says of a program in which `out << 3` reaches the class Any by a conversion.
// Nothing that runs names Any, so its functions lose their bodies. The operator keeps its own.
std::string GuardSays(const std::string& library, const std::string& user = "") {
  const std::string text =
      prune::Joined(library, user.empty() ? "int main() { lib::Out out; return out << 3; }" : user);
  const prune::Pruned pruned = prune::Prune(text, prune::TestZones, {});
  const TempDir folder;
  WriteFile(folder / "main.ii", pruned.text);
  RunChecked({.argv = {"g++", "-std=c++17", "-w", "-c", "main.ii"}, .cwd = folder.path()});
  return FindMissingBody(ReadFile(folder / "main.o"), pruned.dropped_bodies,
                         [](std::string_view) { return false; });
}

std::string WithMember(const std::string& member, const std::string& definition,
                       const std::string& use) {
  return "namespace lib { struct Out {}; struct Any { constexpr Any(int) {} " + member + "; };" +
         "inline " + definition + " inline auto operator<<(Out&, Any a) { return " + use + "; } }";
}

TEST(Guards, NoticeEveryKindOfMemberWhoseBodyWasDropped) {
  const std::vector<std::array<const char*, 4>> members = {
      {"int f()", "int Any::f() { return 1; }", "a.f()", "Any::f()"},
      {"operator long()", "Any::operator long() { return 1; }", "long(a)", "operator long"},
      {"operator Out*()", "Any::operator Out*() { return 0; }", "!(Out*)a", "operator lib::Out*"},
      {"int operator()()", "int Any::operator()() { return 1; }", "a()", "operator()"},
      {"int operator->*(int)", "int Any::operator->*(int) { return 1; }", "a->*1", "operator->*"},
      {"void* operator new[](unsigned long)",
       "void* Any::operator new[](unsigned long) { throw 1; }", "!new Any[1]{1}", "operator new[]"},
      {"Any(int, int)", "Any::Any(int, int) {}", "(Any(1, 2), 1)", "Any::Any(int, int)"},
      {"template <class T> Any(T, T) {}", "void f() {}", "(Any(1, 2), 1)", "Any::Any<int>"},
      {"[[gnu::abi_tag(\"v2\")]] int f()", "int Any::f() { return 1; }", "a.f()", "f[abi:v2]"},
  };
  for (const auto& [member, definition, use, name] : members) {
    EXPECT_TRUE(Contains(GuardSays(WithMember(member, definition, use)), name)) << member;
  }
}

TEST(Guards, NoticeAFriendWhoseClassWasDropped) {
  const std::string home = "struct A {}; struct Home { friend int f(A) { return 1; } };";
  const std::string call = "int main() { return lib::f({}); }";
  for (const std::string inner : {"inline namespace v1", "namespace", "extern \"C++\""}) {
    const std::string library = "namespace lib { " + inner + " { " + home + " int f(A); } }";
    EXPECT_TRUE(Contains(GuardSays(library, call), "f(")) << inner;
  }
  EXPECT_TRUE(Contains(GuardSays("namespace lib { " + home + " int f(A), g(); }", call), "f("));
  EXPECT_TRUE(Contains(
      GuardSays("namespace lib { extern \"C\" int f(int); struct Home { friend int f(int) { return "
                "1; } }; }",
                call),
      "body of f"));
}

TEST(Guards, ADroppedTemplateDoesNotStandForAPlainFunctionOfItsName) {
  const auto nowhere = [](std::string_view) { return false; };
  EXPECT_TRUE(IsDroppedBody("_ZN3libeqIiEEbNS_1AIT_EES3_", {"template lib::operator =="}, nowhere));
  EXPECT_FALSE(IsDroppedBody("_ZN3libeqENS_1BEi", {"template lib::operator =="}, nowhere));
  EXPECT_TRUE(IsDroppedBody("_ZN3libeqENS_1BEi", {"lib::operator =="}, nowhere));
  const std::string library =
      "namespace lib { struct Out {}; template <class> struct Unused {}; int operator<<(Out&, int);"
      "template <class T> int operator<<(Out&, Unused<T>) { return 0; } }";
  EXPECT_EQ(GuardSays(library), "");
}

TEST(Guards, TellOperatorsAndTheirTemplateArgumentsApart) {
  const auto nowhere = [](std::string_view) { return false; };
  const char* equals = "_ZN3libeqIiEEbNS_1AIT_EES3_";  // bool lib::operator==<int>(A<int>, A<int>)
  EXPECT_TRUE(IsDroppedBody(equals, {"lib::operator =="}, nowhere));
  EXPECT_FALSE(IsDroppedBody(equals, {"lib::operator !=", "other::operator =="}, nowhere));
  EXPECT_FALSE(IsDroppedBody(equals, {"lib::operator =="}, [](std::string_view) { return true; }));
  EXPECT_TRUE(IsDroppedBody("_ZNSo5flushEv", {"basic_ostream::flush"}, nowhere));
}

}  // namespace
}  // namespace kiln::compile
