#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/log.h"
#include "cli/audit.h"

namespace kiln::cli {
namespace {

using audit::Severity;

nlohmann::json TextOrNull(const std::string& text) {
  return text.empty() ? nlohmann::json() : nlohmann::json(text);
}

nlohmann::json FileFactsJson(const audit::FileFacts& facts) {
  return {{"file", facts.file},
          {"format", facts.format},
          {"machine", TextOrNull(facts.machine)},
          {"needed", facts.needed},
          {"manylinux", TextOrNull(facts.manylinux)},
          {"manylinux_symbols", facts.manylinux_symbols},
          {"macos", TextOrNull(facts.macos)},
          {"python_abi", TextOrNull(facts.python_abi)},
          {"torch_abi", TextOrNull(facts.torch_abi)},
          {"gpu_images", facts.gpu_images}};
}

// The most that any file needs. "unstable" is more than any version.
std::string HighestNeed(const audit::Report& report, std::string audit::FileFacts::*field) {
  std::string highest;
  for (const audit::FileFacts& facts : report.files) {
    const std::string& need = facts.*field;
    if (need == "unstable") return need;
    if (toolchain::Version::Leading(need) > toolchain::Version::Leading(highest)) highest = need;
  }
  return highest;
}

void PrintReportFact(std::string_view label, const std::string& text) {
  if (!text.empty()) fmt::print("{:<12}{}\n", label, audit::Printable(text));
}

std::string StableAbiLine(const std::string& need) {
  if (need.empty()) return "";
  return need == "unstable" ? "not stable: tied to one version" : "stable from " + need;
}

}  // namespace

nlohmann::json FindingsJson(const audit::Findings& findings) {
  nlohmann::json list = nlohmann::json::array();
  for (const audit::Finding& finding : findings) {
    list.push_back({{"code", finding.code},
                    {"severity", audit::SeverityName(finding.severity)},
                    {"file", finding.file},
                    {"message", finding.message},
                    {"hint", finding.hint},
                    {"symbols", finding.symbols}});
  }
  return list;
}

nlohmann::json ReportJson(const audit::Report& report) {
  nlohmann::json json = {{"kind", report.kind},
                         {"loading_checked", report.loading_checked},
                         {"manylinux", TextOrNull(report.manylinux)},
                         {"gpu_archs", report.gpu_archs},
                         {"findings", FindingsJson(report.findings)},
                         {"files", nlohmann::json::array()}};
  for (const audit::FileFacts& facts : report.files) json["files"].push_back(FileFactsJson(facts));
  return json;
}

void PrintFindings(const audit::Findings& findings) {
  constexpr int kMostAlike = 3;
  const int notes = audit::Count(findings, Severity::kNote);
  std::map<std::pair<Severity, std::string>, int> alike;
  int hidden = 0;
  for (const audit::Finding& finding : findings) {
    const bool crowds = ++alike[{finding.severity, finding.code}] > kMostAlike ||
                        (finding.severity == Severity::kNote && notes > kMostAlike);
    if (crowds && !log::IsVerbose()) {
      ++hidden;
    } else {
      fmt::print("\n{}", audit::FormatFinding(finding));
    }
  }
  fmt::print("\n{}, {}, {}{}\n", audit::Counted(audit::Count(findings, Severity::kError), "error"),
             audit::Counted(audit::Count(findings, Severity::kWarning), "warning"),
             audit::Counted(notes, "note"),
             hidden == 0 ? "" : fmt::format(" (-v shows {} more)", hidden));
}

void PrintReport(const audit::Report& report) {
  std::set<std::string> symbols;
  for (const audit::FileFacts& facts : report.files) {
    if (facts.manylinux != report.manylinux) continue;
    symbols.insert(facts.manylinux_symbols.begin(), facts.manylinux_symbols.end());
  }
  const std::string reason = audit::ListSymbols({symbols.begin(), symbols.end()});
  PrintReportFact(report.kind, audit::Counted(report.files.size(), "native file"));
  PrintReportFact("platform", report.manylinux + (reason.empty() ? "" : ", set by " + reason));
  PrintReportFact("macOS", HighestNeed(report, &audit::FileFacts::macos));
  PrintReportFact("Python ABI", StableAbiLine(HighestNeed(report, &audit::FileFacts::python_abi)));
  PrintReportFact("Torch ABI", StableAbiLine(HighestNeed(report, &audit::FileFacts::torch_abi)));
  PrintReportFact("GPU code", report.gpu_archs.empty() ? "none" : Join(report.gpu_archs, " "));
  if (!report.loading_checked) PrintReportFact("loading", "not checked");
  PrintFindings(report.findings);
}

int ExitStatus(const audit::Findings& findings) {
  return audit::Count(findings, Severity::kError) == 0 ? 0 : 1;
}

}  // namespace kiln::cli
