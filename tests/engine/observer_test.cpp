#include "engine/observer.h"

#include <gmock/gmock.h>

namespace kiln::engine {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

// With and without a sandbox.
struct Observing : testing::TestWithParam<bool> {
  const TempDir root;
  const TempDir scratch{{}, "with space-"};
  Observation seen;

  // Each access as "read a.h".
  Strings Run(const Strings& argv) {
    Observer observer(scratch.path(), true);
    Environment env = {{"PATH", "/usr/bin:/bin"}};
    std::optional<Confinement> confinement;
    if (GetParam()) confinement = Confinement{.writable = {root.path()}};
    observer.Attach(argv[0], env, confinement);
    const Command command{.argv = argv, .cwd = root.path(), .env = env};
    RunChecked(confinement ? Confine(command, *confinement) : command);
    seen = observer.Finish(root.path());
    Strings accesses;
    for (const Access& access : seen.accesses) {
      const Strings kinds = {"read ", "examined ", "listed ", "missing "};
      accesses.push_back(kinds[access.kind] + access.path);
    }
    return accesses;
  }
};

INSTANTIATE_TEST_SUITE_P(Sandbox, Observing, testing::Bool());

TEST_P(Observing, SeesWhatAWholeTreeReadsAndMisses) {
  for (const char* name : {"a", "b", "c", "sub/d", "sub/e"}) WriteFile(root / name, "");
  const Strings accesses = Run({"/bin/sh", "-ec", R"(
    cat a; test -f b; test ! -e gone; ls sub; (cd sub; cat d); env -i /bin/cat c
    test ! -e own; echo >own; cat own; env PATH=sub:/bin true
    python3 -Sc 'import os, subprocess as s; s.run(["cat", "e"], cwd="sub", env={}); os.system(":")')"});
  EXPECT_THAT(accesses, IsSupersetOf(Strings{"read a", "examined b", "missing gone", "listed sub",
                                             "read c", "read " + (root / "sub/d").string(),
                                             "read " + (root / "sub/e").string(), "read /bin/cat",
                                             "missing sub/true"}));
  EXPECT_THAT(accesses, Not(Contains(testing::EndsWith(" own"))));
  EXPECT_EQ(seen.incomplete, "");
}

TEST_P(Observing, SeesACompilersSearchClockAndVariables) {
  WriteFile(root / "a.c", "#if __has_include(\"maybe.h\")\n#endif\nchar* when = WHEN;\n");
  for (const char* compiler : {"gcc", "clang"}) {
    EXPECT_THAT(Run({compiler, "-c", "-DWHEN=0", "a.c"}),
                Contains(testing::MatchesRegex("missing (./)?maybe.h")));
    EXPECT_EQ(seen.incomplete, "");
    EXPECT_THAT(seen.variables, Contains("CPATH"));
    EXPECT_FALSE(seen.used_local_time);
    Run({compiler, "-c", "-DWHEN=__DATE__", "a.c"});
    EXPECT_TRUE(seen.used_local_time);
  }
}

TEST_P(Observing, SaysWhenAProgramCannotBeObserved) {
  RunChecked(
      {.argv = {"gcc", "-static", "-x", "c", "-", "-o", root / "alone"}, .input = "int main() {}"});
  for (const Strings& argv : {Strings{root / "alone"}, Strings{"/bin/sh", "-c", "./alone; :"}}) {
    Run(argv);
    EXPECT_THAT(seen.incomplete, HasSubstr("alone reads cannot be observed"));
  }
}

}  // namespace
}  // namespace kiln::engine
