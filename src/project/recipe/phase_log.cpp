#include "project/recipe/phase_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"

namespace kiln::project::recipe {
namespace {

constexpr size_t kTailLines = 500;
constexpr size_t kLongestLine = 1 << 16;

bool Supplies(const std::string& name, const Package& package, const std::string& wanted) {
  const auto same = [&](const std::string& other) { return ToLower(other) == ToLower(wanted); };
  return same(name) || same(name.starts_with("lib") ? name.substr(3) : name) ||
         std::ranges::any_of(package.cmake, same);
}

}  // namespace

void CmakeReport::NotFound(std::string_view text) {
  const Strings words = SplitAny(text, " \t\"(:,.");
  if (words.empty() || !seen_.insert(words[0]).second) return;
  for (const auto& [scope, packages] : catalog_.scopes) {
    for (const auto& [name, package] : packages) {
      if (!package.alias.empty() || !Supplies(name, package, words[0])) continue;
      findings_.push_back(fmt::format("{} was not found; the input {} supplies it ({})", words[0],
                                      scope == "packages" ? name : scope + "." + name,
                                      package.HowToGet(name, cuda_major_)));
      return;
    }
  }
  findings_.push_back(words[0] + " was not found; no known input supplies it");
}

void CmakeReport::See(std::string_view line) {
  const std::string_view text = Trim(line);
  if (text.empty()) return;
  const Expecting expecting = std::exchange(expecting_, Expecting::kAnything);
  if (expecting == Expecting::kPackageName) return NotFound(text);
  if (expecting == Expecting::kUnusedVariables && line.starts_with("    ")) {
    expecting_ = expecting;
    // That one is ours. It reaches CMake from scripts that hand on every CMAKE_ variable.
    if (text != "CMAKE_BUILD_PARALLEL_LEVEL" && seen_.insert(std::string(text)).second) {
      findings_.push_back(fmt::format("{} was set, but the project never reads it", text));
    }
  } else if (text.starts_with("Manually-specified variables were not used")) {
    expecting_ = Expecting::kUnusedVariables;
  }
  for (const std::string_view lead :
       {"Could NOT find ", "Could not find a package configuration file provided by"}) {
    const size_t at = text.find(lead);
    if (at == std::string_view::npos) continue;
    if (at + lead.size() == text.size()) expecting_ = Expecting::kPackageName;  // CMake wrapped it.
    NotFound(text.substr(at + lead.size()));
  }
}

Strings CmakeReport::Take() { return std::exchange(findings_, {}); }

void PhaseLog::Feed(std::string_view bytes) {
  for (size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    Line(std::exchange(partial_, "").append(bytes.substr(0, end)));
    bytes.remove_prefix(end + 1);
  }
  partial_ += bytes;
  if (partial_.size() > kLongestLine) Line(std::exchange(partial_, ""));
}

void PhaseLog::Finish() {
  Line(std::exchange(partial_, ""));
  ReportCmake();
}

void PhaseLog::Line(std::string_view line) {
  constexpr std::string_view kLead = "@kiln-";
  if (line.empty()) return;
  if (const size_t space = line.find(' '); line.starts_with(kLead) && space != line.npos) {
    return Message(line.substr(kLead.size(), space - kLead.size()),
                   std::string(line.substr(space + 1)));
  }
  if (log::IsVerbose()) log::Raw(std::string(line) + "\n");
  tail_.emplace_back(line);
  if (tail_.size() > kTailLines) tail_.pop_front();
  report_.See(line);
  if (Contains(line, "-- Build files have been written to")) ReportCmake();
}

void PhaseLog::Message(std::string_view kind, const std::string& text) {
  if (kind == "phase") {
    phase_ = text;
    error_.clear();
    hint_.clear();
    tail_.clear();
    log::Detail(fmt::format("{}: {}", name_, text));
  } else if (kind == "error") {
    error_ = text;
  } else if (kind == "hint") {
    hint_ = text;
  } else if (warnings_.insert(text).second) {
    log::Warn(text);
  }
}

void PhaseLog::ReportCmake() {
  const Strings findings = report_.Take();
  if (findings.empty()) return;
  warnings_of_cmake_.push_back("CMake left things out:\n  " + Join(findings, "\n  "));
  log::Warn(warnings_of_cmake_.back());
}

std::string PhaseLog::Tail() const {
  std::string text;
  for (const std::string& line : tail_) text += line + "\n";
  return text;
}

}  // namespace kiln::project::recipe
