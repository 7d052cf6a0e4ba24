#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/process.h"
#include "nix/builtins.h"
#include "nix/evaluator.h"
#include "nix/json.h"
#include "nix/stack.h"

namespace kiln::nix {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string JsonOf(const std::string& text, Limits limits = {}) {
  Evaluator evaluator(MakeGlobals, limits);
  return ToJsonText(evaluator, evaluator.ParseArgument("test", text, "/nowhere"));
}

std::string FailureOf(const std::function<void()>& function) {
  try {
    function();
  } catch (const InputError& error) {
    return error.what() + ("\nhint: " + error.hint());
  }
  return "no failure";
}

std::string FailureOf(const std::string& text, Limits limits = {}) {
  return FailureOf([&] { JsonOf(text, limits); });
}

std::string ImportAsJson(const fs::path& file, const fs::path& tree) {
  Evaluator evaluator(MakeGlobals);
  evaluator.AllowReading(tree);
  return ToJsonText(evaluator, evaluator.Import(file));
}

TEST(Language, AgreesWithRealNix) {
  if (!FindProgram("nix-instantiate", CurrentEnvironment())) GTEST_SKIP() << "Nix is not installed";
  const fs::path cases = Absolute("tests/nix/cases.nix");
  const std::string theirs(Trim(RunChecked({.argv = {"nix-instantiate", "--eval", "--strict",
                                                     "--json", "--store", "dummy://", cases}})));
  const std::string ours = ImportAsJson(cases, ".");
  const nlohmann::json expected = nlohmann::json::parse(theirs);
  const nlohmann::json got = nlohmann::json::parse(ours);
  for (const auto& item : expected.items())
    EXPECT_EQ(got.at(item.key()), item.value()) << item.key();
  EXPECT_TRUE(ours == theirs);
}

TEST(Language, FunctionsAreEqualOnlyAsTheSameMember) {
  EXPECT_EQ(JsonOf("let f = x: x; s = { inherit f; }; in [ (f == f) (s == s // { }) ]"),
            "[false,true]");
}

TEST(Language, ErrorsNameThePlaceAndTheCalls) {
  EXPECT_THAT(
      FailureOf("let\n  inner = s: s.versoin;\n  outer = s: inner s;\nin outer { version = 1; }"),
      AllOf(HasSubstr("test:2:14: attribute 'versoin' is missing"),
            HasSubstr("called from test:3:14\n  called from test:4:4"),
            HasSubstr("did you mean 'version'?")));
  EXPECT_THAT(FailureOf("assert 1 ==\n 2; 3"), HasSubstr("assertion '1 == 2' failed"));
  EXPECT_THAT(FailureOf("{ a = 1 }"), HasSubstr("test:1:9: syntax error: expected ';'"));
}

TEST(Language, BadProgramsAreRefused) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"nope", "undefined variable 'nope'"},
      {"with { }; nope", "undefined variable 'nope'"},
      {"{ a = 1; a = 2; }", "'a' is already defined"},
      {"{ a = 1; ${\"a\" + \"\"} = 2; }", "'a' is already defined"},
      {"\"open", "never ends"},
      {"''open", "never ends"},
      {"1 == 1 == 1", "syntax error"},
      {"\"${1}\"", "cannot turn an integer into a string"},
      {"if 1 then 2 else 3", "expected a Boolean, but found an integer"},
      {"1 2", "not a function"},
      {"({ a }: a) { }", "needs the argument 'a'"},
      {"({ }: 1) { a = 1; }", "takes no argument 'a'"},
      {"1 / 0", "division by zero"},
      {"9223372036854775807 + 1", "integer overflow"},
      {"builtins.head [ ]", "outside a list"},
      {"(builtins.tryEval (abort \"now\")).success", "aborted: now"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_THAT(FailureOf(text), HasSubstr(message)) << text;
}

TEST(Limits, EndlessProgramsStop) {
  EXPECT_THAT(FailureOf("let x = x + 1; in x"), HasSubstr("infinite recursion"));
  EXPECT_THAT(FailureOf("let f = n: f (n + 1); in f 0"), HasSubstr("infinite recursion"));
  EXPECT_THAT(FailureOf("let s = { a = s; }; in s"), HasSubstr("infinite recursion"));
  EXPECT_THAT(FailureOf("let s = { outPath = s; }; in \"${s}\""), HasSubstr("infinite recursion"));
  EXPECT_THAT(FailureOf("let f = n: if n == 0 then 0 else f (n - 1) + f (n - 1); in f 60",
                        {.steps = 10000}),
              HasSubstr("limit of 10000 steps"));
  EXPECT_THAT(
      FailureOf("let f = s: builtins.seq s (f (s + s)); in f \"x\"", {.memory_bytes = 1 << 20}),
      HasSubstr("of memory"));
  EXPECT_THAT(FailureOf("builtins.genList (x: x) 1000000000000"), HasSubstr("of memory"));
  EXPECT_THAT(FailureOf(std::string(1'000'000, '[')), HasSubstr("nested too deeply"));
}

TEST(Limits, DeepButFiniteRecursionWorks) {
  RunOnLargeStack([] {
    EXPECT_EQ(JsonOf("let f = n: if n == 0 then 0 else 1 + f (n - 1); in f 9000"), "9000");
  });
}

TEST(Files, OnlyTheAllowedTreeCanBeRead) {
  const TempDir root;
  WriteFile(root / "secret.nix", "1");
  WriteFile(root / "tree/sub/default.nix", "\xEF\xBB\xBF''\r\n  a\r\n''\r\n");
  fs::create_symlink(root / "secret.nix", root / "tree/link.nix");
  int count = 0;
  const auto run = [&](const std::string& text) {
    const fs::path file = root / "tree" / (std::to_string(++count) + ".nix");
    WriteFile(file, text);
    return ImportAsJson(file, root / "tree");
  };
  EXPECT_EQ(run("import ./sub"), R"("a\n")");
  for (const char* text :
       {"import ../secret.nix", "builtins.readFile ./link.nix", "builtins.readDir ../.",
        "builtins.pathExists ../secret.nix", "\"${../secret.nix}\"",
        "builtins.readFile (toString ./. + \"/../secret.nix\")", "~/file"}) {
    EXPECT_THAT(FailureOf([&] { run(text); }), HasSubstr("outside the recipe's tree")) << text;
  }
}

// Damaged programs end in a value or an InputError: anything else escapes and fails the test.
TEST(Language, SurvivesRandomDamage) {
  const std::string program =
      "let f = { a ? 1, ... }@s: with s; [ a \"x${toString a}\" ''\n  y''$\n'' ./p/${\"q\"} ];"
      " in rec { b.c = builtins.length (f { }); d = if b ? c then -b.c * 2 else b.e or null; }";
  ASSERT_EQ(JsonOf(program), R"({"b":{"c":4},"d":-8})");
  std::mt19937 random(6);
  int refused = 0;
  for (int round = 0; round < 500; ++round) {
    std::string text = program;
    text.replace(random() % text.size(), random() % 4,
                 program.substr(random() % program.size(), random() % 4));
    refused += FailureOf(text, {.steps = 10000}) != "no failure" ? 1 : 0;
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 500);
}

}  // namespace
}  // namespace kiln::nix
