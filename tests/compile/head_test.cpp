// The rest of a source, preprocessed after its head's macros, must come out as it does in place.
#include "compile/text/head.h"

#include <gtest/gtest.h>

#include "base/process.h"

namespace kiln::compile {
namespace {

constexpr const char* kSystemHeader = R"x(#pragma once
#define SQUARE(x) ((x) * (x))
#define QUOTE(...) #__VA_ARGS__
#define GLUE(a, b) a##b
#define WHERE __FILE__, __LINE__
#define QUIET _Pragma("GCC diagnostic push") 1
#define UNIQUE GLUE(name, __COUNTER__)
#define WIDE(x) GLUE(wide, x)
#define HAS(x) __has_include(x)
#define CHANGED 1
#undef CHANGED
#define CHANGED 2
#undef GIVEN
#define GIVEN 3
#undef NEVER
#define KEPT 4
#pragma push_macro("KEPT")
#undef KEPT
#pragma pop_macro("KEPT")
#define THROUGH KEPT
#define GONE 1
#undef GONE
#define HAS_GONE defined(GONE)
#define MESSAGE "not defined"
#define RAW R"(a\
b)"
const char* text = R"(
#define NOT_A_MACRO 1
)";
int used = __COUNTER__;
)x";
const std::string kHead =
    "// A source.\n#define OWN 5\n#include <system.h>\n\n#include \"own.h\"\n";

class Head : public testing::Test {
 protected:
  Head() {
    WriteFile(folder_ / "system" / "system.h", kSystemHeader);
    WriteFile(folder_ / "own.h", "#include <system.h>\n#define LOCAL(x) SQUARE(x)\n");
  }

  std::optional<SplitOutput> Preprocess(const std::string& file, const SourceParts& parts) const {
    const ProcessResult result = RunProcess(
        {.argv = {"g++", "-E", "-dD", "-isystem", "system", "-DGIVEN=0", "-DOTHER=6", file},
         .cwd = folder_.path()});
    if (!result.ok() || !result.err.empty()) return std::nullopt;
    return SplitPreprocessed(result.out, "a.cpp", parts.head_lines);
  }

  SplitOutput InPlace(const std::string& source) const {
    WriteFile(folder_ / "a.cpp", source);
    return Preprocess("a.cpp", SplitSource(source).value()).value();
  }

  // After the head of another source. Nothing if it is refused at any point.
  std::optional<std::string> Alone(const std::string& rest) const {
    const std::optional<SourceParts> parts = SplitSource(kHead + rest);
    if (!parts) return std::nullopt;
    const std::string definitions = InPlace(kHead + "#define LATER 1\nint other;\n").definitions;
    const std::optional<std::string> input = InputForRest(definitions, "a.cpp", *parts);
    if (!input) return std::nullopt;
    WriteFile(folder_ / "rest.cpp", *input);
    const std::optional<SplitOutput> output = Preprocess("rest.cpp", *parts);
    return output && output->rest_stands_alone ? std::optional(output->rest) : std::nullopt;
  }

  TempDir folder_;
};

TEST_F(Head, GivesTheRestItsMacros) {
  const std::string head = InPlace(kHead).head;
  for (const char* rest :
       {"", "int a = SQUARE(2) + LOCAL(3);", "\n\n\n\n\n\n\n\n\n\n\n  f(WHERE, QUOTE( a  ,b ));\n",
        "CHANGED GIVEN OTHER OWN NEVER LATER NOT_A_MACRO WIDE(CHANGED) MESSAGE\n",
        "int q = QUIET;\n",
        "#pragma unroll\n#undef OWN\n#define OWN 7\n#if CHANGED == 2\nOWN\n#endif\n",
        "#ifdef NEVER\nno\n#endif\n__INCLUDE_LEVEL__ \"#\" R\"(\n#x\n)\"\n"}) {
    const SplitOutput whole = InPlace(kHead + rest);
    EXPECT_EQ(Alone(rest), whole.rest) << rest;
    EXPECT_EQ(whole.head, head) << rest;
  }
  EXPECT_TRUE(Contains(head, "#define NOT_A_MACRO 1\n"));
  EXPECT_FALSE(Contains(head, "SQUARE"));
}

TEST_F(Head, RefusesARestThatCouldTell) {
  for (const char* rest :
       {"int UNIQUE = WIDE(__COUNTER__);",
        "#define U(x) WIDE(x)\n#define C GLUE(__COUN, TER__)\nU(C)", "KEPT", "THROUGH",
        "#if HAS_GONE\n#endif\n", "#ifdef KEPT\n#endif\n", "#ifdef KE\\\nPT\n#endif\n",
        "#if THROUGH\n#endif\n", "RAW", "__BASE_FILE__", "#if HAS(\"own.h\")\n#endif\n",
        "#pragma pop_macro(\"OWN\")\n", "int a;\n#include <system.h>\n",
        "int a;\n#/**/include <system.h>\n", "%:include <system.h>\n", "#line 1\nint a;\n",
        "# 1 \"b.cpp\"\n", "#define SQUARE 1\n"}) {
    EXPECT_EQ(Alone(rest), std::nullopt) << rest;
  }
}

TEST(SplitSource, EndsTheHeadAfterTheLastInclude) {
  const auto head = [](const std::string& source) {
    const std::optional<SourceParts> parts = SplitSource(source);
    return parts ? parts->head : "none";
  };
  for (const std::string text :
       {"#include <a>\n", "/* x\n*/\n# include <a> // y\r\n", "#define A \\\n 1\n#include <a>\n",
        "#if A\n#include <a>\n#else\n#endif\n"}) {
    EXPECT_EQ(head(text + "#define B\nint b;\n"), text);
  }
  for (const char* text : {"int a;\n#include <a>\n", "#if A\n#include <a>\nint a;\n#endif\n",
                           "#include <a> /* x\n*/\n", "// x \\\n#include <a>\n", "#include <a>"}) {
    EXPECT_EQ(head(text), "none") << text;
  }
}

}  // namespace
}  // namespace kiln::compile
