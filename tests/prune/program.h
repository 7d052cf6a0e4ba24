#pragma once

#include <gtest/gtest.h>

#include <string>

#include "base/process.h"
#include "prune/prune.h"

namespace kiln::prune {

inline Zone TestZones(std::string_view file) {
  if (Contains(file, "/c++/")) return Zone::kStandard;
  return file.ends_with("library.h") ? Zone::kLibrary : Zone::kKept;
}

// A library header and the user's code, as the preprocessor would join them.
inline std::string Joined(const std::string& library, const std::string& user) {
  return "# 0 \"main.cpp\"\n# 1 \"library.h\" 1\n" + library + "\n# 2 \"main.cpp\" 2\n" + user +
         "\n";
}

// A program that is compiled for real, with and without pruning.
class Program {
 public:
  Program(const std::string& library, const std::string& user, std::string standard = "c++17")
      : standard_("-std=" + std::move(standard)) {
    WriteFile(folder_ / "library.h", library);
    WriteFile(folder_ / "main.cpp",
              "extern \"C\" int printf(const char*, ...);\n#include \"library.h\"\n" + user);
    text = RunChecked({.argv = {"g++", standard_, "-E", "main.cpp"}, .cwd = folder_.path()});
  }

  // What it prints, or else what the compiler or the linker said.
  std::string Output(const std::string& preprocessed) const {
    WriteFile(folder_ / "main.ii", preprocessed);
    const ProcessResult built =
        RunProcess({.argv = {"g++", standard_, "main.ii", "-o", "main"}, .cwd = folder_.path()});
    return built.ok() ? RunChecked({.argv = {folder_ / "main"}}) : "does not build:\n" + built.err;
  }

  std::string text;

 private:
  TempDir folder_;
  std::string standard_;
};

}  // namespace kiln::prune
