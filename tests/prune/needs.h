#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "prune/program.h"

namespace kiln::prune {

// A program that needs a declaration which the pruner might take for dead. There is always a worse
// candidate to fall back on, so that losing it changes the result instead of breaking the build.
struct Need {
  const char* name;
  const char* library;      // Inside `namespace lib`.
  const char* user;         // Beside that namespace. Defines `int run()`, which returns 1.
  const char* before = "";  // The user's code before the library.
};

// Each is pruned alone, since a neighbour would keep its names alive. They share the compile.
inline void ExpectAllMet(const std::vector<Need>& needs, const std::string& standard) {
  std::string library;
  std::string main = "int main() {\n";
  std::string expected;
  for (std::size_t i = 0; i < needs.size(); ++i) {
    library += fmt::format(
        "// need\n#line 1 \"user.cpp\"\nnamespace need{} {{ {}\n#line 1 \"library.h\"\n"
        "namespace lib {{ {} }}\nnamespace lib {{ inline void unreached() {{}} }}\n"
        "#line 1 \"user.cpp\"\n{}\n}} struct end_of_need;\n",
        i, needs[i].before, needs[i].library, needs[i].user);
    main += fmt::format("printf(\"{}: %d\\n\", need{}::run());\n", needs[i].name, i);
    expected += fmt::format("{}: 1\n", needs[i].name);
  }
  const Program program(library, main + "}\n", standard);
  ASSERT_EQ(program.Output(program.text), expected);
  const Strings pieces = Split(ReplaceAll(program.text, "struct end_of_need;", "\1"), '\1');
  for (const Depth depth : {Depth::kDeep, Depth::kCautious}) {
    std::string joined;
    for (const std::string& piece : pieces) {
      joined += Prune(piece, TestZones, {.depth = depth}).text + "\n";
    }
    // A library stays whole if one of its operators registers something.
    EXPECT_EQ(joined.find("unreached"), joined.rfind("unreached"));
    EXPECT_EQ(program.Output(joined), expected);
  }
}

inline void ExpectAllMet(const std::vector<Need>& needs) {
  ExpectAllMet(needs, "c++17");
  ExpectAllMet(needs, "c++20");
}

}  // namespace kiln::prune
