#include "audit/check.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/process.h"
#include "package/wheel.h"

namespace kiln::audit {
namespace {

using ::testing::HasSubstr;

// An entry point that returns nothing, as those of libraries for torch.ops.load_library do.
constexpr std::string_view kEntryPoint = "void* PyInit_ext(void) { return 0; }\n";

class CheckTest : public ::testing::Test {
 protected:
  CheckTest() : store_(folder_ / "store") {
    check_.output = folder_ / "out";
    check_.env = CurrentEnvironment();
    check_.python = toolchain::FindPython(store_, "", check_.env);
    check_.python.torch.reset();  // Importing it would take longer than all of these tests.
  }
  void Library(const std::string& name, const std::string& source, const Strings& flags = {}) {
    MakeDirectories((folder_ / name).parent_path());
    Strings argv = {"gcc", "-shared", "-fPIC", "-x", "c", "-", "-x", "none", "-o", name};
    argv.insert(argv.end(), flags.begin(), flags.end());
    RunChecked({.argv = argv, .cwd = folder_.path(), .input = source});
  }
  void Module(const std::string& source, const Strings& flags = {}) {
    Library("out/pkg/ext.so", std::string(kEntryPoint) + source, flags);
  }
  // What it printed, and then "passed" or "failed".
  std::string Check() {
    ::testing::internal::CaptureStderr();
    std::string verdict = "passed";
    try {
      CheckOutput(store_, check_);
    } catch (const Error&) {
      verdict = "failed";
    }
    return ::testing::internal::GetCapturedStderr() + verdict;
  }

  TempDir folder_;
  store::Store store_;
  OutputCheck check_;
};

TEST_F(CheckTest, APassIsRememberedUntilTheOutputChanges) {
  check_.imports = Strings{"counts"};
  check_.env["COUNTER"] = folder_ / "counter";
  const std::string counts =
      "import os\nwith open(os.environ['COUNTER'], 'a') as f: f.write('x')\n";
  WriteFile(folder_ / "out/counts.py", counts);
  EXPECT_EQ(Check(), "passed");
  fs::create_directory(folder_ / "elsewhere");
  fs::rename(check_.output, folder_ / "elsewhere/out");
  check_.output = folder_ / "elsewhere/out";
  EXPECT_EQ(Check(), "passed");
  EXPECT_EQ(ReadFile(folder_ / "counter"), "x");
  EXPECT_EQ(ListFiles(check_.output).size(), 1);
  WriteFile(check_.output / "counts.py", counts + "raise ValueError('broken')\n");
  EXPECT_THAT(Check(), ::testing::AllOf(HasSubstr("ValueError: broken"), HasSubstr("\nfailed")));
  Check();
  EXPECT_EQ(ReadFile(folder_ / "counter"), "xxx");
}

TEST_F(CheckTest, APassIsForgottenWhenALibraryThatItUsesChanges) {
  Library("lib/libhelper.so", "int helper;");
  Module("extern int helper; int* use = &helper;", {"-Llib", "-lhelper"});
  check_.env["LD_LIBRARY_PATH"] = folder_ / "lib";
  EXPECT_EQ(Check(), "passed");
  Library("lib/libhelper.so", "int renamed;");
  EXPECT_THAT(Check(), HasSubstr("error[undefined-symbol] pkg/ext.so"));
}

TEST_F(CheckTest, ACrashWhileLoadingNamesTheModule) {
  Module("__attribute__((constructor)) void crash(void) { __builtin_abort(); }");
  EXPECT_THAT(
      Check(),
      HasSubstr("error[import-failed] pkg/ext.so: it does not import:\n    the interpreter died"));
}

TEST_F(CheckTest, AWheelThatLinksTheDriverPassesWithoutOne) {
  Library("stub/libcuda.so", "int cuInit;", {"-Wl,-soname,libcuda.so.1"});
  Module("int cuInit(int); int start(void) { return cuInit(0); }", {"-Lstub", "-lcuda"});
  WriteFile(folder_ / "out/pkg/__init__.py", "import not_installed_yet\n");
  WriteFile(folder_ / "out/p-1.dist-info/METADATA", "Name: p\nVersion: 1\n");
  WriteFile(folder_ / "out/p-1.dist-info/WHEEL", "Tag: py3-none-" + check_.python.platform_tag);
  check_.output = package::Wheel::FromFolder(folder_ / "out").Write(folder_.path(), 0);
  EXPECT_EQ(Check(), "passed");
  check_.require_gpu_code = true;
  EXPECT_THAT(Check(), HasSubstr("error[no-gpu-code]"));
}

TEST_F(CheckTest, ALibraryThatThePackageLoadsFirstIsNoFault) {
  Library("out/pkg/lib/libhelper.so", "int helper;", {"-Wl,-soname,libhelper.so"});
  Library("out/pkg/ext.so",
          "extern int helper; void* PyModule_Create2(void*, int);\n"
          "struct { long count; void* base[4]; const char* name; void* rest[7]; } d = {1, {}, "
          "\"ext\"};\n"
          "void* PyInit_ext(void) { return helper ? 0 : PyModule_Create2(&d, 3); }",
          {"-Lout/pkg/lib", "-lhelper"});
  WriteFile(folder_ / "out/pkg/__init__.py", "");
  EXPECT_THAT(Check(), HasSubstr("error[unreachable-library]"));
  WriteFile(folder_ / "out/pkg/__init__.py",
            "import ctypes\nctypes.CDLL(__path__[0] + '/lib/libhelper.so')\n");
  EXPECT_EQ(Check(), "passed");
}

TEST_F(CheckTest, AMissingDependencyIsAWarningButAMissingPartAnError) {
  check_.imports = Strings{"pkg"};
  WriteFile(folder_ / "out/pkg/__init__.py", "import not_installed_yet\n");
  EXPECT_THAT(Check(),
              ::testing::AllOf(HasSubstr("warning[import-not-checked]"), HasSubstr("\npassed")));
  WriteFile(folder_ / "out/pkg/__init__.py", "import pkg.forgotten\n");
  EXPECT_THAT(Check(), HasSubstr("error[import-failed]"));
}

TEST_F(CheckTest, AConfinedImportCannotWriteOutside) {
  if (engine::WhyNoSandbox()) GTEST_SKIP() << *engine::WhyNoSandbox();
  check_.imports = Strings{"writes"};
  check_.confinement = engine::Confinement{.readable = {check_.python.prefix, folder_.path()}};
  WriteFile(folder_ / "out/writes.py", "open(__file__ + '.new', 'w')\n");
  EXPECT_THAT(Check(), HasSubstr("Read-only file system"));
}

TEST_F(CheckTest, TheAbiCheckNamesWhatBreaksThePolicy) {
  Module("int PyModule_AddObjectRef(void); int f(void) { return PyModule_AddObjectRef(); }",
         {"-s"});
  EXPECT_THAT(CheckAbi(check_.output, {}),
              ::testing::ElementsAre(HasSubstr("PyModule_AddObjectRef")));
  EXPECT_THAT(CheckAbi(check_.output / "pkg/ext.so", {.python_abi = "3.10"}), ::testing::IsEmpty());
}

}  // namespace
}  // namespace kiln::audit
