#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "audit/abi.h"
#include "audit/rules/rules.h"
#include "audit/variant_name.h"
#include "package/variant.h"

namespace kiln::audit {
namespace {

using toolchain::Version;

bool PythonTagsFit(const package::WheelName& name, const toolchain::Python& python) {
  const bool free_threaded = python.abi_tag.ends_with('t');
  return std::ranges::any_of(name.Tags(), [&](const std::string& tag) {
    const Strings parts = Split(tag, '-');
    const bool any_python = parts[0].starts_with("py3");
    if (!any_python && !parts[0].starts_with("cp3")) return false;
    const int minor = Version::Leading(parts[0].substr(3))[0];
    if (parts[1] == (free_threaded ? "abi3t" : "abi3") || any_python)
      return minor <= python.version[1];
    return parts[0] == python.python_tag && (parts[1] == python.abi_tag || parts[1] == "none");
  });
}

void CheckWheelTags(const Context& context, const toolchain::Python& python, Findings& findings) {
  const package::WheelName& name = context.subject.wheel->name();
  if (!PythonTagsFit(name, python)) {
    const std::string version = python.version.MajorMinor().Text();
    findings.push_back({"python-mismatch", Severity::kError, context.subject.Name(),
                        fmt::format("it is for {}-{}, but this is Python {} ({})", name.python_tag,
                                    name.abi_tag, version, python.abi_tag),
                        context.RebuildHint("for Python " + version)});
  }
  const Strings platforms = Split(name.platform_tag, '.');
  const bool too_new = std::ranges::all_of(platforms, [&](const std::string& tag) {
    return ParseManylinux(tag).value_or(Version{}) > python.glibc;
  });
  if (too_new && !python.glibc.empty()) {
    findings.push_back({"manylinux", context.ClaimSeverity(), context.subject.Name(),
                        fmt::format("installers refuse its tag {}: this system has glibc {}",
                                    name.platform_tag, python.glibc.Text()),
                        context.RebuildHint("on this system")});
  }
}

// One clause of a requirement, such as ">=2.8" or "==2.11.*". What is not understood holds.
bool ClauseHolds(std::string_view clause, const Version& installed) {
  const std::size_t start = std::min(clause.find_first_not_of("<>=!~ "), clause.size());
  const std::string_view relation = Trim(clause.substr(0, start));
  const Version named = Version::Leading(clause.substr(start));
  if (named.empty()) return true;
  const auto starts_alike = [&](std::size_t parts) {
    for (std::size_t at = 0; at < parts; ++at) {
      if (installed[at] != named[at]) return false;
    }
    return true;
  };
  const bool equal = clause.ends_with('*') ? starts_alike(named.parts.size()) : installed == named;
  if (relation.starts_with("==")) return equal;
  if (relation == "!=") return !equal;
  if (relation == "~=") return installed >= named && starts_alike(named.parts.size() - 1);
  if (relation.starts_with('>')) return installed > named || (equal && relation == ">=");
  return installed < named || (equal && relation == "<=");
}

void CheckTorchRequirement(const Context& context, const toolchain::Torch& torch,
                           Findings& findings) {
  for (const std::string& line : context.subject.wheel->ReadMetadata().GetAll("Requires-Dist")) {
    const std::size_t end = line.find_first_of(" (<>=!~;[");
    if (end == std::string::npos || ToLower(line.substr(0, end)) != "torch" || Contains(line, ";"))
      continue;
    const bool holds = std::ranges::all_of(
        SplitAny(line.substr(end), ",()"),
        [&](const auto& clause) { return ClauseHolds(Trim(clause), torch.version); });
    if (holds) continue;
    findings.push_back(
        {"torch-requirement", context.ClaimSeverity(), context.subject.Name(),
         fmt::format("it was made for {}, but this is {}, which installing it would replace", line,
                     context.TorchName()),
         "install the release that goes with this Torch, or " +
             context.RebuildHint("against " + context.TorchName())});
  }
}

// Names and sizes only: hashing every member would take longer than all the rest.
void CheckRecord(const Context& context, Findings& findings) {
  const package::Wheel& wheel = *context.subject.wheel;
  const std::string record = wheel.dist_info() + "/RECORD";
  const Strings files = wheel.Files();
  std::set<std::string> unlisted(files.begin(), files.end());
  for (const char* ending : {".jws", ".p7s"}) unlisted.erase(record + ending);
  Strings wrong;
  for (const auto& row : package::ParseRecord(wheel.Has(record) ? wheel.Read(record) : "")) {
    if (row.path.ends_with('/')) continue;
    unlisted.erase(row.path);
    const bool fits = wheel.Has(row.path) &&
                      (row.size.empty() || row.size == std::to_string(wheel.Size(row.path)));
    if (!fits) wrong.push_back(row.path);
  }
  wrong.insert(wrong.end(), unlisted.begin(), unlisted.end());
  if (wrong.empty()) return;
  findings.push_back(
      {"record", wheel.Has(record) ? Severity::kWarning : Severity::kError, record,
       "it does not match the wheel's content: " + ListSome(wrong),
       fmt::format("if the wheel was changed on purpose, run `{}`", context.RepairCommand())});
}

void CheckDigest(const Context& context, const nlohmann::json& digest, Findings& findings) {
  if (!digest.is_object() || digest.value("algorithm", nlohmann::json()) != "sha256") return;
  const nlohmann::json recorded = digest.value("files", nlohmann::json());
  const nlohmann::json actual = package::VariantDigest(context.subject.path)["files"];
  std::set<std::string> wrong;
  for (const auto& [one, other] : {std::pair(&recorded, &actual), std::pair(&actual, &recorded)}) {
    for (const auto& item : one->items()) {
      if (!other->contains(item.key()) || other->at(item.key()) != item.value())
        wrong.insert(item.key());
    }
  }
  if (wrong.empty()) return;
  findings.push_back(
      {"digest", Severity::kError, "metadata.json",
       "its digest does not match " + ListSome({wrong.begin(), wrong.end()}),
       fmt::format("if they were changed on purpose, run `{}`", context.RepairCommand())});
}

}  // namespace

Finding NoVariantFits(const AuditOptions& options, const std::string& file,
                      const std::string& reasons) {
  const auto& torch = options.python->torch;
  return {"no-variant", options.after_build ? Severity::kWarning : Severity::kError, file,
          fmt::format("no variant is for this environment ({}){}",
                      !torch                ? "no Torch"
                      : torch->cuda.empty() ? "Torch " + torch->full_version
                                            : fmt::format("Torch {}, CUDA {}", torch->full_version,
                                                          torch->cuda.Text()),
                      reasons),
          "build just the missing one with `torchkiln build SOURCE`; a project that sets "
          "`stable-abi` in build.toml gets one variant for all later versions of Torch"};
}

void CheckWheel(const Context& context, bool for_this_machine, Findings& findings) {
  CheckRecord(context, findings);
  const std::optional<toolchain::Python>& python = context.options.python;
  if (!python || !for_this_machine) return;
  CheckWheelTags(context, *python, findings);
  if (python->torch) CheckTorchRequirement(context, *python->torch, findings);
}

void CheckVariant(const Context& context, bool for_this_machine, Findings& findings) {
  const std::string name = context.subject.Name();
  if (context.options.python && for_this_machine) {
    const std::string reason = WhyVariantDoesNotFit(name, *context.options.python);
    if (!reason.empty()) findings.push_back(NoVariantFits(context.options, name, ": it " + reason));
  }
  const std::optional<std::string> text = TryReadFile(context.subject.path / "metadata.json");
  if (!text) return;
  const nlohmann::json metadata = nlohmann::json::parse(*text, nullptr, false);
  if (metadata.is_object()) {
    CheckDigest(context, metadata.value("digest", nlohmann::json()), findings);
  } else {
    findings.push_back({"damaged-file", Severity::kError, "metadata.json",
                        "it is not a JSON object", "download or build the variant again"});
  }
}

}  // namespace kiln::audit
