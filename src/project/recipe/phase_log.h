#pragma once

#include <deque>
#include <set>
#include <string>
#include <string_view>

#include "base/text.h"
#include "project/recipe/catalog.h"

namespace kiln::project::recipe {

// Picks out of CMake's output what a build goes on without: packages that were not found, and
// variables that nothing read.
class CmakeReport {
 public:
  CmakeReport(const Catalog& catalog, int cuda_major)
      : catalog_(catalog), cuda_major_(cuda_major) {}

  void See(std::string_view line);
  // A line for each finding since the last call, with the input that would supply it.
  Strings Take();

 private:
  void NotFound(std::string_view text);

  const Catalog& catalog_;
  int cuda_major_;
  enum class Expecting {
    kAnything,
    kUnusedVariables,
    kPackageName
  } expecting_ = Expecting::kAnything;
  std::set<std::string> seen_;
  Strings findings_;
};

// Follows the output of the phases. A line that starts with "@kiln-" is a message from our own
// scripts: phase, warning, error or hint. The rest is shown under -v, and its end after a failure.
class PhaseLog {
 public:
  PhaseLog(std::string name, CmakeReport report)
      : name_(std::move(name)), report_(std::move(report)) {}

  void Feed(std::string_view bytes);
  void Finish();

  const std::string& phase() const { return phase_; }
  const std::string& error() const { return error_; }  // Empty unless one ended the last phase.
  const std::string& hint() const { return hint_; }
  const Strings& warnings_of_cmake() const { return warnings_of_cmake_; }
  std::string Tail() const;

 private:
  void Line(std::string_view line);
  void Message(std::string_view kind, const std::string& text);
  void ReportCmake();

  std::string name_;
  CmakeReport report_;
  std::string partial_;
  std::deque<std::string> tail_;
  std::string phase_ = "setup";
  std::string error_;
  std::string hint_;
  std::set<std::string> warnings_;
  Strings warnings_of_cmake_;
};

}  // namespace kiln::project::recipe
