// Seeded random libraries, full of clashing names, whose users must print the same pruned or not.
// Every choice that a compiler makes has a worse candidate to fall back on, so that a lost
// declaration changes the output instead of breaking the build.
#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <random>

#include "prune/program.h"

namespace kiln::prune {
namespace {

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  std::string Library() {
    std::string text =
        "inline int total = 0; template <class T> struct Box {};\n"
        "template <class T, class = void> struct Trait { enum { value = 0 }; };\n";
    for (const char* name : kFunctions) {
      text += fmt::format("template <class... T> int {}(const T&...) {{ return 0; }}\n", name);
      text +=
          fmt::format("template <class T> int via_{0}(const T& t) {{ return {0}(t); }}\n", name);
    }
    for (const char* name : kMembers) {
      text += fmt::format(
          "template <class T> auto ask_{0}(T t, int) -> decltype(t.{0}()) {{ return t.{0}(); }}\n"
          "template <class T> int ask_{0}(T, long) {{ return 0; }}\n",
          name);
    }
    text +=
        "template <class T> auto minus(T t, int) -> decltype(t - 1) { return t - 1; }\n"
        "template <class T> int minus(T, long) { return 0; }\n";
    for (int i = 0; i < 60; ++i) text += AddClass() + "\n";
    return text;
  }

  std::string User() {
    std::string text = "int main() {\nprintf(\"%d \", total);\n";
    for (int i = 0; i < 12; ++i) text += fmt::format("printf(\"%d \", {});\n", Expression());
    return text + "}\n";
  }

 private:
  static constexpr std::array kNamespaces = {"a", "a::detail", "b", "b::detail", "b::inline v1"};
  static constexpr std::array kFunctions = {"size", "hash", "show"};
  static constexpr std::array kMembers = {"size", "get", "name", "rare"};

  bool Chance(int percent) { return random_() % 100 < static_cast<unsigned>(percent); }
  int Number() { return static_cast<int>(random_() % 90) + 1; }
  template <typename List>
  std::string Any(const List& list) {
    return list[random_() % list.size()];
  }

  std::string Expression() {
    if (types_.empty()) return std::to_string(Number());
    const std::string type = Any(types_);
    switch (random_() % 7) {
      case 0: return fmt::format("via_{}({}())", Any(kFunctions), type);
      case 1: return fmt::format("via_{}(Box<{}>())", Any(kFunctions), type);
      case 2: return fmt::format("int(Trait<{}>::value)", type);
      case 3: return fmt::format("int(Trait<Box<{}>>::value)", type);
      case 4: return fmt::format("minus({}(), 0)", type);
      case 5: return fmt::format("{}().run()", type);
      default: return fmt::format("ask_{}({}(), 0)", Any(kMembers), type);
    }
  }

  std::string AddClass() {
    const std::string space = Any(kNamespaces);
    const std::string name = fmt::format("C{}", types_.size());
    const std::string whole = fmt::format("::{}::{}", ReplaceAll(space, "inline ", ""), name);
    std::string inside;
    std::string outside;
    const bool derives = !types_.empty() && Chance(30);
    if (!derives)
      inside += fmt::format("virtual int step() {{ return {}; }} int run() {{ return step(); }}",
                            Number());
    if (derives && Chance(60)) inside += fmt::format("int step() {{ return {}; }}", Expression());
    for (const char* member : kMembers) {
      if (Chance(20)) {
        inside += fmt::format("int {}() {{ return {} + {}; }}", member, Number(), Expression());
      } else if (Chance(20)) {
        inside += fmt::format("int {}();", member);
        outside += fmt::format("inline int {}::{}() {{ return {}; }}", name, member, Expression());
      }
    }
    const std::string alias = Chance(30) ? "Alias" + name : name;
    if (alias != name) outside += fmt::format("using {} = {};", alias, name);
    for (const char* function : kFunctions) {
      if (Chance(20)) {
        outside +=
            fmt::format("inline int {}(const {}&) {{ return {}; }}", function, alias, Number());
      } else if (Chance(15)) {
        inside +=
            fmt::format("friend int {}(const Box<{}>&) {{ return {}; }}", function, name, Number());
      }
    }
    if (Chance(30))
      outside += fmt::format("inline int operator-({}, int) {{ return {}; }}", alias, Expression());
    if (Chance(5)) outside += fmt::format("static int add{} = total += {};", name, Expression());
    std::string text = fmt::format("namespace {} {{ struct {} {} {{ {} }}; {} }}", space, name,
                                   derives ? ": " + Any(types_) : "", inside, outside);
    types_.push_back(Chance(50) ? whole : ReplaceAll(whole, name, alias));
    if (Chance(40)) {
      text += fmt::format("template <> struct Trait<{}> {{ enum {{ value = {} }}; }};",
                          Chance(50) ? types_.back() : "Box<" + whole + ">", Number());
    }
    return text;
  }

  std::mt19937 random_;
  Strings types_;
};

// KILN_SEEDS=1000 runs many more.
TEST(Generated, ProgramsPrintTheSamePrunedOrNot) {
  const char* wanted = std::getenv("KILN_SEEDS");
  for (int seed = 0; seed < (wanted != nullptr ? std::atoi(wanted) : 25); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Generator generator(seed);
    const std::string library = generator.Library();
    const Program program(library, generator.User(), "c++20");
    const std::string expected = program.Output(program.text);
    ASSERT_FALSE(Contains(expected, "does not build")) << expected;
    const Pruned pruned = Prune(program.text, TestZones, {});
    EXPECT_TRUE(pruned.changed);
    ASSERT_EQ(program.Output(pruned.text), expected);
  }
}

}  // namespace
}  // namespace kiln::prune
