#include "audit/repair/repair.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "audit/abi.h"
#include "audit/repair/repair_plan.h"
#include "base/error.h"
#include "package/sbom.h"
#include "package/variant.h"
#include "toolchain/probe.h"

namespace kiln::audit {
namespace {

void RefuseToOverwrite(const Subject& subject, const fs::path& target) {
  const fs::path original = toolchain::Resolved(subject.path), place = toolchain::Resolved(target);
  if (!IsWithin(place, original) && !IsWithin(original, place)) return;
  throw InputError(fmt::format("the mended copy, {}, would change the original", target.string()),
                   "choose another folder with -o");
}

// The platform tag that the wheel's files bear out. One that already holds is kept.
std::string TruePlatformTag(const fs::path& draft, const package::WheelName& name,
                            const RepairOptions& repair, const AuditOptions& options) {
  const Report report = Audit(draft, {.policy = {.manylinux = kBeyondAll}, .check_loading = false});
  // What was excluded on purpose is the user's to provide, but what could not be found is not.
  const bool lacks_libraries =
      repair.excluded.empty() &&
      std::ranges::count(report.findings, "manylinux-library", &Finding::code) != 0;
  const auto elf = std::ranges::find(report.files, "elf", &FileFacts::format);
  if (elf == report.files.end() || Contains(name.platform_tag, "musl") ||
      Contains(name.platform_tag, "macos")) {
    return name.platform_tag;
  }
  const auto tagged = std::ranges::find_if(report.files, [&](const FileFacts& facts) {
    return name.platform_tag.ends_with(facts.machine) && facts.format == "elf";
  });
  const std::string machine = (tagged != report.files.end() ? tagged : elf)->machine;
  if (lacks_libraries && !Contains(name.platform_tag, "manylinux")) return "linux_" + machine;
  const toolchain::Version needed = ParseManylinux(report.manylinux).value_or(kBeyondAll);
  if (!options.policy.manylinux.empty() && needed <= options.policy.manylinux) {
    return ManylinuxName(options.policy.manylinux) + "_" + machine;
  }
  Strings tags = Split(name.platform_tag, '.');
  std::erase_if(tags, [&](const std::string& tag) {
    return ParseManylinux(tag).value_or(toolchain::Version()) < needed || !tag.ends_with(machine);
  });
  return tags.empty() ? ManylinuxName(needed) + "_" + machine : Join(tags, ".");
}

fs::path WriteMendedWheel(const Subject& subject, const RepairPlan& plan, const fs::path& patched,
                          const RepairOptions& repair, const AuditOptions& options,
                          Strings& changes) {
  package::Wheel wheel = *subject.wheel;
  for (const std::string& name : plan.removals) wheel.Remove(name);
  for (const auto& [name, rewrite] : plan.rewrites) wheel.PutFile(name, patched / name);
  if (wheel.Has(wheel.dist_info() + "/" + package::kSbomFile)) package::WriteSbom(wheel);
  const std::int64_t time = package::SourceDateEpoch(options.env);
  const TempDir drafts;
  const fs::path draft = wheel.Write(drafts.path(), time);
  wheel = package::Wheel::Open(draft);
  const std::string tag = TruePlatformTag(draft, wheel.name(), repair, options);
  if (tag != wheel.name().platform_tag) {
    changes.push_back(fmt::format("tagged {} in place of {}", tag, wheel.name().platform_tag));
  }
  wheel.Retag("", "", tag);
  RefuseToOverwrite(subject, repair.output / wheel.name().FileName());
  return wheel.Write(repair.output, time);
}

void RenewDigest(const fs::path& variant, Strings& changes) {
  const std::optional<std::string> text = TryReadFile(variant / "metadata.json");
  nlohmann::json metadata = nlohmann::json::parse(text.value_or(""), nullptr, false);
  if (!metadata.is_object()) return;
  const nlohmann::json digest = package::VariantDigest(variant);
  if (metadata["digest"] == digest) return;
  metadata["digest"] = digest;
  WriteFileAtomically(
      variant / "metadata.json",
      metadata.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  changes.emplace_back("renewed the digest in metadata.json");
  if (fs::remove(variant / "metadata.json.sigstore")) {
    changes.emplace_back("removed metadata.json.sigstore, which signed the old digest");
  }
}

// `patched` becomes the whole copy. Links that lead out of the folder become files.
fs::path WriteMendedFolder(const Subject& subject, const RepairPlan& plan, const fs::path& patched,
                           const RepairOptions& repair, Strings& changes) {
  MakeDirectories(patched);
  for (const fs::path& name : ListFiles(subject.path)) {
    const fs::path source = subject.path / name;
    if (plan.removals.contains(name) || plan.rewrites.contains(name)) continue;
    MakeDirectories((patched / name).parent_path());
    if (fs::is_symlink(source) && fs::read_symlink(source).is_relative() &&
        IsWithin(toolchain::Resolved(source), toolchain::Resolved(subject.path))) {
      fs::copy_symlink(source, patched / name);
    } else {
      fs::copy(source, patched / name, fs::copy_options::recursive);
    }
  }
  if (subject.kind == Subject::Kind::kVariant) RenewDigest(patched, changes);
  return package::PublishVariant(patched, repair.output);
}

fs::path WriteMendedLibrary(const Subject& subject, const RepairPlan& plan, const fs::path& patched,
                            const RepairOptions& repair) {
  for (const auto& [name, rewrite] : plan.rewrites) {
    WriteFileAtomically(repair.output / name, MappedFile(patched / name).bytes(), true);
  }
  if (plan.rewrites.empty()) {
    WriteFileAtomically(repair.output / subject.Name(), subject.files[0]->content.bytes(), true);
  }
  return repair.output / subject.Name();
}

}  // namespace

RepairResult Repair(const fs::path& path, const RepairOptions& repair,
                    const AuditOptions& options) {
  const std::vector<fs::path> variants = VariantsIn(Absolute(path));
  if (!variants.empty() || IsEnvironmentFolder(path)) {
    throw InputError(
        fmt::format("{} is {}; repair takes one wheel, library or variant", path.string(),
                    variants.empty() ? "an environment" : "a folder of variants"),
        variants.empty() ? "repair the package's wheel, and install the result"
                         : "name one, such as " + variants[0].string());
  }
  const Subject subject = OpenSubject(path, options.SitePackages());
  package::RequireWritableFolder(repair.output);
  if (!subject.wheel) RefuseToOverwrite(subject, repair.output / subject.Name());
  if (const fs::path place = repair.output / subject.Name();
      subject.kind == Subject::Kind::kFolder && !ListFolder(place).empty()) {
    throw InputError(place.string() + " already exists",
                     "remove it, or choose another folder with -o");
  }

  Loader loader(subject, options.python ? &*options.python : nullptr, options.env);
  const RepairPlan plan = PlanRepair(subject, loader, repair);
  const TempDir scratch;
  const fs::path patched = scratch / subject.Name();
  for (const auto& [name, rewrite] : plan.rewrites) {
    if (rewrite.source->elf) {
      WritePatched(*rewrite.source, rewrite.edit, patched / name, options);
    } else {
      WriteEdited(*rewrite.source, rewrite.macho_edit, patched / name, options.env);
    }
  }
  RepairResult result{.changes = plan.changes};
  if (subject.wheel) {
    result.output = WriteMendedWheel(subject, plan, patched, repair, options, result.changes);
  } else if (subject.kind == Subject::Kind::kLibrary) {
    result.output = WriteMendedLibrary(subject, plan, patched, repair);
  } else {
    result.output = WriteMendedFolder(subject, plan, patched, repair, result.changes);
  }
  result.report = Audit(result.output, options);
  return result;
}

}  // namespace kiln::audit
