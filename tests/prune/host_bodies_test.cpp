#include "prune/host_bodies.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace kiln::prune {
namespace {

using testing::HasSubstr;
using testing::Not;

WithoutHostBodies SetAside(const std::string& library, const std::string& own = "") {
  return SetHostBodiesAside(
      "# 1 \"own.cu\"\n# 1 \"library.h\" 1\n" + library + "\n# 2 \"own.cu\" 2\n" + own + "\n",
      [](std::string_view file) { return file == "library.h" ? Zone::kLibrary : Zone::kKept; });
}

TEST(HostBodies, ALibrarysHostStatementsGoAndComeBack) {
  for (const char* library :
       {"inline int f() { return 4711; }", "template <class T> T f() { return 4711; }",
        "struct S { int a; S() : a{1} { a = 4711; } };",
        "struct S { int f(); }; inline int S::f() { return 4711; }",
        "inline int f() try { return 0; } catch (...) { return 4711; }"}) {
    const WithoutHostBodies rest = SetAside(library);
    EXPECT_THAT(rest.text, Not(HasSubstr("4711"))) << library;
    EXPECT_THAT(PutHostBodiesBack(rest.text, rest.bodies), HasSubstr(library));
  }
}

TEST(HostBodies, WhatCudafeMustSeeStays) {
  for (const char* library : {
           "constexpr int f() { return 4711; }",
           "inline auto f() { return 4711; }",
           "__attribute__((host)) __attribute__((device)) inline int f() { return 4711; }",
           "struct S { __attribute__((device)) int f(); }; inline int S::f() { return 4711; }",
           "__attribute__((global)) void k(); inline void f() { k<<<4711, 1>>>(); }",
           "inline void f(void (*k)()) { k<<<4711, 1>>>(); }",
           "template <int> __attribute__((global)) void k() {} template <class T> void g() { "
           "(void)k<1>; } inline int f() { g<int>(); return 4711; }",
           "__attribute__((managed)) int (*p)[3], (*q)[3]; inline int f() { return sizeof(*q) + "
           "4711; }",
           "__attribute__((device)) int (*p)[3], (*q)[3]; inline int f() { return !q + 4711; }",
           "extern __attribute__((managed)) int m; inline int f() { return m + 4711; }",
           "inline int f() { [] __attribute__((device)) {}; return 4711; }",
           "template <class T> int f() { return __nv_is_extended_device_lambda_closure_type(T) + "
           "4711; }",
           "inline int f() {\n#pragma unroll\nfor (;;) return 4711; }",
           "inline int f() {\n# 1 \"library.h\" 1\nreturn 4711;\n# 3 \"library.h\" 2\n}",
       }) {
    EXPECT_THAT(SetAside(library).text, HasSubstr("4711")) << library;
  }
  EXPECT_EQ(SetAside("", "inline int f() { return 4711; }").bodies, "");
}

TEST(HostBodies, LinesKeepTheirNumbers) {
  std::mt19937 random(1);
  const Strings pieces = {"\n", "g();", "\n# 40 \"library.h\" 3 4\n", "{ g(); }",
                          "R\"(\n# 1 }\n)\";"};
  const auto lines_after_last_marker = [](const std::string& text) {
    const std::size_t end = text.find("int last;");
    const std::size_t marker = text.rfind("\"library.h\"", end);
    return std::count(text.begin() + marker, text.begin() + end, '\n');
  };
  for (int round = 0; round < 200; ++round) {
    std::string body = "g();";
    for (int count = random() % 8; count > 0; --count) body += pieces[random() % pieces.size()];
    const std::string library = "void g(); inline void f() {" + body + "} int last;";
    const WithoutHostBodies rest = SetAside(library);
    ASSERT_EQ(rest.bodies, body + '\0');
    EXPECT_EQ(lines_after_last_marker(rest.text),
              lines_after_last_marker("\"library.h\"\n" + library));
  }
}

TEST(HostBodies, APlaceholderThatIsNotRecognisedIsLeftForTheGuard) {
  const std::string bodies("a;\0", 3);
  const std::string name = std::string(kDroppedBodyTrap) + "_at";
  EXPECT_EQ(PutHostBodiesBack("{" + name + "(0);}", bodies), "{a;}");
  for (const std::string& text : {name + "(1);", name + " ( 0 ) ;", name + "(0", name + "(int);"})
    EXPECT_EQ(PutHostBodiesBack(text, bodies), text);
}

}  // namespace
}  // namespace kiln::prune
