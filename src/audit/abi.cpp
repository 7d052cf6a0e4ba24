#include "audit/abi.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "audit/libraries.h"
#include "base/embedded.h"
#include "base/text.h"

namespace kiln::audit {
namespace {

using toolchain::Version;
using SinceTable = std::unordered_map<std::string, Version>;

std::vector<Strings> TableRows(std::string_view file) {
  std::vector<Strings> rows;
  for (const std::string& line : SplitLines(Embedded(file))) {
    if (!line.empty() && !line.starts_with('#')) rows.push_back(SplitAny(line));
  }
  return rows;
}

// A version, then the names that came with it.
SinceTable ReadSinceTable(std::string_view file) {
  SinceTable table;
  Version version;
  for (const Strings& row : TableRows(file)) {
    for (const std::string& word : row) {
      if (const std::optional<Version> next = Version::Parse(word)) {
        version = *next;
      } else {
        table[word] = version;
      }
    }
  }
  return table;
}

// Versions that are names rather than numbers.
Version NamedVersionLevel(std::string_view name) {
  static const std::map<std::string_view, Version> levels = {
      {"CXXABI_TM_1", {{2, 17}}},
      {"CXXABI_FLOAT128", {{2, 24}}},
      {"GLIBC_ABI_DT_RELR", {{2, 36}}},
  };
  return levels.contains(name) ? levels.at(name) : kBeyondAll;
}

}  // namespace

Version ManylinuxLevel(std::string_view symbol_version, std::string_view machine) {
  static const std::vector<Strings> rows = TableRows("audit/data/manylinux.txt");
  const std::string_view family = symbol_version.substr(0, symbol_version.find('_'));
  const std::size_t column =
      std::find(rows[0].begin() + 2, rows[0].end(), family) - rows[0].begin();
  const bool covered = column < rows[0].size() && family != symbol_version;
  const std::optional<Version> wanted =
      covered ? Version::Parse(symbol_version.substr(family.size() + 1)) : std::nullopt;
  if (covered && !wanted) return NamedVersionLevel(symbol_version);
  for (const Strings& row : rows) {
    if (row[0] != (machine == "x86_64" || machine == "i686" ? "x86_64" : "aarch64")) continue;
    if (!wanted || *wanted <= Version::Leading(row[column])) return Version::Leading(row[1]);
  }
  // A level is named after its glibc, so the table need not know the newest.
  return family == "GLIBC" && wanted ? wanted->MajorMinor() : kBeyondAll;
}

std::string ManylinuxName(const Version& level) {
  return level == kBeyondAll ? "linux" : fmt::format("manylinux_{}_{}", level[0], level[1]);
}

std::optional<Version> ParseManylinux(std::string_view tag) {
  static const std::map<std::string, Version> old_names = {
      {"manylinux1", {{2, 5}}}, {"manylinux2010", {{2, 12}}}, {"manylinux2014", {{2, 17}}}};
  const Strings parts = Split(tag, '_');
  if (old_names.contains(parts[0])) return old_names.at(parts[0]);
  if (parts.size() < 3 || parts[0] != "manylinux") return std::nullopt;
  return Version::Parse(parts[1] + "." + parts[2]);
}

std::optional<Version> PythonAbiSince(std::string_view symbol) {
  if (!IsPythonSymbol(symbol)) return std::nullopt;
  static const SinceTable table = ReadSinceTable("audit/data/python_stable_abi.txt");
  const auto found = table.find(std::string(symbol));
  return found == table.end() ? kBeyondAll : found->second;
}

std::optional<Version> TorchAbiSince(std::string_view symbol) {
  if (!IsTorchSymbol(symbol) || MangledScope(symbol).starts_with("5torch6stable")) {
    return std::nullopt;
  }
  if (!symbol.starts_with("aoti_torch_") && !symbol.starts_with("torch_")) return kBeyondAll;
  static const SinceTable table = ReadSinceTable("audit/data/torch_stable_abi.txt");
  const auto found = table.find(std::string(symbol));
  return found == table.end() ? Version{{2, 9}} : found->second;
}

}  // namespace kiln::audit
