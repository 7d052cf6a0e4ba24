#include "audit/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "binary/demangle.h"

namespace kiln::audit {

std::string_view SeverityName(Severity severity) {
  if (severity == Severity::kError) return "error";
  return severity == Severity::kWarning ? "warning" : "note";
}

int Count(const Findings& findings, Severity severity) {
  return static_cast<int>(std::ranges::count(findings, severity, &Finding::severity));
}

void SortFindings(Findings& findings) {
  std::stable_sort(findings.begin(), findings.end(), [](const Finding& a, const Finding& b) {
    return a.severity != b.severity ? a.severity > b.severity : a.file < b.file;
  });
}

std::string Printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7f; }, '?');
  return text;
}

std::string FormatFinding(const Finding& finding) {
  return Printable(fmt::format("{}[{}] {}: {}\n  hint: {}\n", SeverityName(finding.severity),
                               finding.code, finding.file,
                               ReplaceAll(finding.message, "\n", "\n    "), finding.hint));
}

std::string ListSome(const Strings& items, std::size_t most) {
  if (items.size() <= most) return Join(items, ", ");
  return fmt::format("{} and {} more", Join({items.begin(), items.begin() + most}, ", "),
                     items.size() - most);
}

std::string ListSymbols(const Strings& symbols) {
  Strings names;
  for (const std::string& symbol : symbols) {
    const std::size_t at = std::min(symbol.find('@'), symbol.size());
    names.push_back(binary::QualifiedName(binary::Demangle(symbol.substr(0, at))) +
                    symbol.substr(at));
  }
  return ListSome(names);
}

std::string Counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace kiln::audit
