#include <gmock/gmock.h>

#include <random>

#include "base/process.h"
#include "compile/command/invocation.h"
#include "compile/command/nvcc_options.h"
#include "compile/command/nvcc_plan.h"
#include "compile/command/unsupported.h"
#include "compile/compiler.h"
#include "compile/drivers/module_id.h"
#include "compile/nvcc.h"
#include "compile/text/preprocessed.h"

namespace kiln::compile {
namespace {

using testing::ElementsAre;

Invocation Interpreted(const std::string& line, const fs::path& cwd = "/p") {
  return Interpret({.argv = ShellSplit(line), .cwd = cwd});
}

TEST(Invocation, KnowsEverySpellingOfNvccsDependencyOptions) {
  const Invocation brief = Interpreted("/bin/nvcc -MD -MF a.d -c a.cu -o a.o -I inc -t 4");
  const Invocation verbose = Interpreted(
      "/bin/nvcc --generate-dependencies-with-compile --dependency-output a.d --compile a.cu "
      "--output-file=a.o --include-path=inc --threads=2");
  for (const Invocation& invocation : {brief, verbose}) {
    EXPECT_EQ(invocation.action, Action::kCompileCuda);
    EXPECT_EQ(ToWords(invocation.options), (Strings{"-I", "inc"}));
    ASSERT_TRUE(invocation.depfile);
    EXPECT_EQ(invocation.depfile->path, "a.d");
  }
}

TEST(Invocation, ReadsNestedResponseFiles) {
  const TempDir folder;
  WriteFile(folder / "outer", "-c 'a b.cpp' @inner\r\n");
  WriteFile(folder / "inner", R"(-DX=\"y\")");
  const Invocation invocation = Interpreted("/bin/g++ @outer", folder.path());
  EXPECT_EQ(invocation.source, "a b.cpp");
  EXPECT_EQ(invocation.output, "a b.o");
  EXPECT_EQ(ToWords(invocation.options), (Strings{"-D", "X=\"y\""}));
  WriteFile(folder / "inner", "@outer");
  EXPECT_THROW(Interpreted("/bin/g++ @outer", folder.path()), Unsupported);
}

TEST(Invocation, RefusesOptionsWithFilesOfTheirOwn) {
  for (const char* option :
       {"-fprofile-use", "-fplugin=x.so", "-gsplit-dwarf", "-Wp,-MD,x", "b.cpp", "-I"}) {
    EXPECT_THROW(Interpreted(std::string("/bin/g++ -c a.cpp ") + option), Unsupported) << option;
  }
  EXPECT_FALSE(BenefitsFromEngine({"/bin/g++", "--version"}));
  EXPECT_FALSE(BenefitsFromEngine({"/bin/g++", "-c", "-xc++", "-"}));
  EXPECT_TRUE(BenefitsFromEngine({"/bin/g++", "@arguments"}));
}

TEST(Invocation, RefusesWhatItDoesNotKnow) {
  for (const char* option :
       {"-fnew-in-a-later-release", "-fsanitize-coverage-allowlist=x", "-g3", "-Wp,-DX,@r",
        "-Wa,--MD,x", "-mllvm -stats", "-I @r", "-fmodules-ts"}) {
    EXPECT_THROW(Interpreted(std::string("/bin/g++ -c a.cpp ") + option), Unsupported) << option;
  }
  for (const char* option : {"--new-option", "--keep", "-Xptxas=-v,-ias=x", "-Xcudafe --xref=x"}) {
    EXPECT_THROW(Interpreted(std::string("/bin/nvcc -c a.cu ") + option), Unsupported) << option;
  }
  for (const char* option : {"-Wl,-Map,m", "-Xlinker --new", "-Wl,@r", "-Wl,--build-id=uuid"}) {
    EXPECT_EQ(Interpreted(std::string("/bin/g++ -shared a.o -o a.so ") + option).action,
              Action::kOther);
  }
}

// From Python's own flags, CMake, Meson, conda, nixpkgs, PyTorch, flash-attn and vLLM.
TEST(Invocation, UnderstandsTheOptionsOfRealBuilds) {
  const std::string common =
      " -pthread -B /conda/compat -fno-strict-overflow -Wsign-compare -DNDEBUG -g -fwrapv -O2 "
      "-pipe "
      "-fstack-protector-strong -fstack-clash-protection -fcf-protection -Werror=format-security "
      "-fzero-call-used-regs=used-gpr -fstrict-flex-arrays=1 --param ssp-buffer-size=4 -fPIC "
      "-frandom-seed=x -Wp,-D_FORTIFY_SOURCE=2 -march=nocona -ftree-vectorize -fno-plt -fopenmp "
      "-ffunction-sections -fvisibility=hidden -fvisibility-inlines-hidden -faligned-new -mavx2 "
      "-fdiagnostics-color=always -fno-math-errno -ffp-contract=off -std=gnu++17 -flto=auto ";
  EXPECT_EQ(Interpreted("/bin/g++ -c a.cpp -Wa,--noexecstack" + common).action,
            Action::kCompileHost);
  EXPECT_EQ(Interpreted("/bin/g++ -shared a.o -o a.so -Wl,-O1,--sort-common,--as-needed -Wl,-z,now "
                        "-Wl,-soname,a.so -Wl,-rpath,$ORIGIN -Wl,--disable-new-dtags -lcuda -s "
                        "-Wl,-Bsymbolic-functions -Wl,--exclude-libs,ALL -Wl,--version-script=v" +
                        common)
                .action,
            Action::kLinkShared);
  EXPECT_EQ(Interpreted(
                "/bin/nvcc -c a.cu -forward-unknown-to-host-compiler -O3 -std=c++17 -fPIC -m64 "
                "--expt-relaxed-constexpr --expt-extended-lambda --use_fast_math -lineinfo -t4 "
                "--ptxas-options=--verbose,--register-usage-level=10,--warn-on-local-memory-usage "
                "-Xcudafe --diag_suppress=cc_clobber_ignored -Xfatbin -compress-all -Xptxas -O3 "
                "--compress-mode=size -static-global-template-stub=false -Werror all-warnings "
                "--generate-code=arch=compute_90,code=[sm_90] -Wno-deprecated-gpu-targets -lcuda")
                .action,
            Action::kCompileCuda);
}

TEST(Invocation, TakesCMakesModuleFlagsOnlyWhileNoModuleIsUsed) {
  const TempDir folder;
  const std::string line =
      "/bin/g++ -c a.cpp -fmodules-ts -fmodule-mapper=map -fdeps-format=p1689r5";
  WriteFile(folder / "map", "$root .\n");
  EXPECT_EQ(Interpreted(line, folder.path()).action, Action::kCompileHost);
  WriteFile(folder / "map", "$root .\nm m.gcm\n");
  EXPECT_THROW(Interpreted(line, folder.path()), Unsupported);
}

TEST(Invocation, RefusesResponseFilesThatMultiply) {
  const TempDir folder;
  for (int level = 0; level < 12; ++level) {
    WriteFile(folder / std::to_string(level),
              level == 11 ? "" : Join(Strings(20, "@" + std::to_string(level + 1)), " "));
  }
  EXPECT_THROW(Interpreted("/bin/g++ -c a.cpp @0", folder.path()), Unsupported);
}

TEST(Arguments, KnowEveryOptionOfNvccsHelp) {
  int options = 0;
  for (const std::string& line : SplitLines(RunChecked({.argv = {Nvcc(), "--help"}}))) {
    const Strings words = SplitAny(line);
    if (!line.starts_with("--") || !words.back().starts_with('(')) continue;
    ++options;
    const NvccOption* option = FindNvccOption(words[0]);
    ASSERT_NE(option, nullptr) << line;
    EXPECT_EQ("(" + option->name + ")", words.back());
    EXPECT_EQ(option->takes_value, words.size() > 2 || option->name == "-MF") << line;
  }
  EXPECT_GT(options, 100);
}

TEST(Arguments, SurviveBeingWrittenAndReadAgain) {
  std::mt19937 random(5);
  const Strings words = SplitAny(
      "-I -Ia -D -DA=1 -include -isystem -o -x -O2 a.cpp --param x=1 -Xcompiler -gencode=arch=x "
      "-t4 -std=c++17 -L");
  for (int round = 0; round < 2000; ++round) {
    Strings line(random() % 8);
    for (std::string& word : line) word = words[random() % words.size()];
    line.emplace_back("last");
    const Driver driver = round % 2 == 0 ? Driver::kHost : Driver::kNvcc;
    const Arguments arguments = ParseArguments(driver, line, {});
    EXPECT_EQ(ParseArguments(driver, ToWords(arguments), {}), arguments) << ShellJoin(line);
  }
}

TEST(PathMap, TheInnerRootWinsAndDiagnosticsGetTheirPathsBack) {
  const PathMap map({{"build", "/p/build"}, {"source", "/p"}}, "/p/build");
  EXPECT_EQ(map.Map("/p/a.cu"), "/_kiln/source/a.cu");
  EXPECT_EQ(map.Map("/p/build/../a.cu"), "/_kiln/build/../a.cu");
  EXPECT_EQ(map.Map("/print/a.cu"), "/print/a.cu");
  EXPECT_EQ(map.UnmapText("_kiln/source/a.h:1 from " + map.Anchor("../a.cu")),
            "/p/a.h:1 from ../a.cu");
}

TEST(ModuleId, DependsOnTheObjectButNotOnTheCheckout) {
  const auto id = [](const std::string& root, const std::string& object) {
    const Request request{.argv = {"/bin/nvcc", "-c", root + "/a.cu", "-o", object}, .cwd = root};
    return PlaceOfModule(request, Interpret(request), PathMap({{"source", root}}, root));
  };
  EXPECT_EQ(id("/p", "temp.311/p/a.o"), id("/q", "temp.312/q/a.o"));
  EXPECT_NE(id("/p", "one/a.o"), id("/p", "two/a.o"));
}

constexpr const char* kDryRun = R"(#$ CICC_PATH=/cuda/nvvm bin
#$ gcc -E -x c++ -I"/KILN_PATH/0" "/KILN_SOURCE/source.cu" -o "/KILN_TEMP/source.cpp4.ii"
#$ cudafe++ --gen_c_file_name "/KILN_TEMP/source.cudafe1.cpp" --stub_file_name "source.cudafe1.stub.c" --gen_module_id_file --module_id_file_name "/KILN_TEMP/source.module_id" "/KILN_TEMP/source.cpp4.ii"
#$ gcc -E -x c++ "/KILN_SOURCE/source.cu" -o "/KILN_TEMP/source.cpp1.ii"
#$ "$CICC_PATH/cicc" -arch compute_90 --include_file_name "source.fatbin.c" --module_id_file_name "/KILN_TEMP/source.module_id" --stub_file_name "/KILN_TEMP/source.cudafe1.stub.c" --gen_device_file_name "/KILN_TEMP/source.gpu" "/KILN_TEMP/source.cpp1.ii" --simt-only -o "/KILN_TEMP/source.ptx"
#$ ptxas -arch=compute_90 "/KILN_TEMP/source.ptx"
#$ fatbinary "--image3=kind=ptx,sm=90,file=/KILN_TEMP/source.ptx" --embedded-fatbin="/KILN_TEMP/source.fatbin.c"
#$ gcc -c -x c++ "/KILN_TEMP/source.cudafe1.cpp" -o "/KILN_TEMP/object.o"
)";

NvccPlan PlanOf(const std::string& output) {
  return ParseNvccPlan(output, {{"-I", "a $b", true}}, "k.cu");
}

TEST(NvccPlan, JoinsStagesByFileNameNotByPosition) {
  const std::vector<Stage> stages = PlanOf(kDryRun).stages;
  ASSERT_EQ(stages.size(), 7U);
  EXPECT_EQ(stages[0].arch, "compute_90");
  EXPECT_THAT(stages[1].argv, testing::IsSupersetOf({"-Ia $b", "k.cu"}));
  EXPECT_THAT(stages[2].argv, testing::Not(testing::Contains("--gen_module_id_file")));
  EXPECT_EQ(stages[3].argv[0], "/cuda/nvvm bin/cicc");
  EXPECT_THAT(stages[3].inputs, ElementsAre("source.module_id", "source.cpp1.ii"));
  EXPECT_THAT(stages[3].outputs, ElementsAre("source.cudafe1.stub.c", "source.ptx"));
  EXPECT_THAT(stages[4].outputs, ElementsAre());  // ptxas only checks the PTX.
  EXPECT_THAT(stages[6].inputs,
              ElementsAre("source.cudafe1.cpp", "source.cudafe1.stub.c", "source.fatbin.c"));
}

TEST(NvccPlan, RefusesWhatItDoesNotKnow) {
  EXPECT_THROW(PlanOf(ReplaceAll(kDryRun, "#$ ptxas", "#$ newtool")), Unsupported);
  EXPECT_THROW(PlanOf(ReplaceAll(kDryRun, "--simt-only", "$OTHER")), Unsupported);
  EXPECT_THROW(PlanOf(std::string(kDryRun) + "surprise\n"), Unsupported);
}

TEST(NvccPlan, ACutPlanIsRefused) {
  const std::string whole = kDryRun;
  for (std::size_t size = 0; size + 2 < whole.size(); ++size) {
    EXPECT_THROW(PlanOf(whole.substr(0, size)), Unsupported) << size;
  }
}

TEST(Preprocessed, LeavesRawStringsAlone) {
  const std::string raw = "int n = 1'0; auto s = R\"(\n#embed <a>\n# 1 \"/p/b\" 1\n)\";\n";
  const MappedText mapped =
      MapPreprocessed("# 0 \"/p/a.cpp\"\n" + raw, PathMap({{"source", "/p"}}, "/p"), false);
  EXPECT_EQ(mapped.text, "# 0 \"/_kiln/source/a.cpp\"\n" + raw);
  EXPECT_EQ(mapped.files.size(), 1U);
  EXPECT_FALSE(mapped.names_other_files);
}

TEST(Preprocessed, DigestsDeclarationsButNotBodies) {
  const auto digest = [](const std::string& text) {
    return DigestOfDeclarations(text, [](std::string_view) { return prune::Zone::kKept; });
  };
  const std::string text = "namespace n { extern \"C\" { int f() { return '}' + 1'0; } int g; } }";
  EXPECT_EQ(digest(text), digest("# 7 \"a.cu\"\n" + ReplaceAll(text, "1'0", "2")));
  EXPECT_NE(digest(text), digest(ReplaceAll(text, "int g", "int h")));
}

TEST(Depfile, IsReadAsItIsWritten) {
  Strings files = {"a b.c", "$x#.h", "c:d.h"};
  files.resize(20, "/a/longer/name.h");
  EXPECT_EQ(FilesInDepfile(FormatDepfile({.targets = {"o"}, .phony_targets = true}, files)), files);
}

}  // namespace
}  // namespace kiln::compile
