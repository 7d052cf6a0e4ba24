#include "audit/audit.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <set>

#include "audit/abi.h"
#include "audit/distributions.h"
#include "audit/rules/rules.h"
#include "audit/variant_name.h"
#include "base/parallel.h"

namespace kiln::audit {
namespace {

void Append(Findings& findings, const Findings& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

FileFacts DescribeFile(const NativeFile& file) {
  FileFacts facts{.file = file.name};
  facts.format = file.elf ? "elf" : file.macho.empty() ? "fatbin" : "mach-o";
  Strings machines;
  for (const binary::MachO& part : file.macho) machines.push_back(part.machine);
  facts.machine = file.elf ? file.elf->MachineName() : Join(machines, "+");
  for (const std::string_view name : file.Needed()) facts.needed.emplace_back(name);
  return facts;
}

void CheckEachFile(const Context& context, Report& report) {
  const auto& files = context.subject.files;
  std::vector<Findings> found(files.size());
  report.files.resize(files.size());
  ParallelFor(files.size(), [&](std::size_t index) {
    const NativeFile& file = *files[index];
    FileFacts& facts = report.files[index] = DescribeFile(file);
    try {
      CheckAbis(context, file, facts, found[index]);
      CheckGpuCode(context, file, facts, found[index]);
      CheckHygiene(context, file, found[index]);
    } catch (const binary::FormatError& error) {
      if (context.subject.kind == Subject::Kind::kLibrary) throw;
      found[index] = {DamagedFile(file.name, error)};
    }
  });
  for (const Findings& findings : found) Append(report.findings, findings);
  if (context.subject.wheel) CheckStorePaths(context, report.findings);
}

bool IsForeign(const FileFacts& facts) {
  return facts.format == "mach-o" || (facts.format == "elf" && facts.machine != HostMachine());
}

// What the subject is meant for, if that is not this machine.
std::string ForeignPlatform(const Subject& subject, const Report& report) {
  if (subject.wheel && subject.wheel->name().platform_tag != "any") {
    const std::string& tag = subject.wheel->name().platform_tag;
    const bool ours =
        Contains(tag, "linux") && !Contains(tag, "musl") && tag.ends_with(HostMachine());
    return ours ? "" : tag;
  }
  if (report.files.empty() || !std::ranges::all_of(report.files, IsForeign)) return "";
  return (report.files[0].format == "elf" ? "Linux on " : "macOS on ") + report.files[0].machine;
}

// Returns whether it is for this machine.
bool CheckPlatform(const Context& context, Report& report) {
  const std::string platform = ForeignPlatform(context.subject, report);
  if (!platform.empty()) {
    report.findings.push_back(
        {"other-platform", Severity::kWarning, context.subject.Name(),
         fmt::format("it is for {} and will not load on this machine (Linux on {})", platform,
                     HostMachine()),
         "all but its libraries and symbols was checked; audit it there to check those"});
    return false;
  }
  for (std::size_t index = 0; index < report.files.size(); ++index) {
    const FileFacts& facts = report.files[index];
    if (!IsForeign(facts) || !context.subject.wheel ||
        !context.subject.files[index]->IsPythonModule())
      continue;
    report.findings.push_back(
        {"other-platform", Severity::kError, facts.file,
         fmt::format("it is {} code for {}, but the wheel is tagged {}", facts.format,
                     facts.machine, context.subject.wheel->name().platform_tag),
         context.RebuildHint("on this machine")});
  }
  return true;
}

void Summarize(Report& report) {
  toolchain::CudaArchs nvidia;
  std::set<std::string> amd;
  std::optional<toolchain::Version> level;
  for (const FileFacts& facts : report.files) {
    for (const std::string& image : facts.gpu_images) {
      if (const auto arch = toolchain::ParseCudaArch(image)) {
        nvidia.push_back(*arch);
      } else {
        amd.insert(image);
      }
    }
    if (facts.manylinux.empty()) continue;
    level = std::max(level, std::optional(ParseManylinux(facts.manylinux).value_or(kBeyondAll)));
  }
  report.gpu_archs = toolchain::ArchTexts(toolchain::Merged(nvidia));
  report.gpu_archs.insert(report.gpu_archs.end(), amd.begin(), amd.end());
  if (level) report.manylinux = ManylinuxName(*level);
  SortFindings(report.findings);
}

// A package with a library for each CUDA version or GPU vendor picks one itself, so the errors of
// these kinds in one of them are only warnings, as long as another that `competes` has none.
void ExcuseAlternatives(const Subject& subject, const std::set<std::string>& codes,
                        bool (*competes)(const FileFacts&), Report& report) {
  std::set<std::string> faulty;
  for (const Finding& finding : report.findings) {
    if (codes.contains(finding.code) && finding.severity == Severity::kError)
      faulty.insert(finding.file);
  }
  const auto serves = [&](const FileFacts& facts) {
    return competes(facts) && !faulty.contains(facts.file);
  };
  if (std::ranges::none_of(report.files, serves)) return;
  for (const auto& file : subject.files) {
    const auto needs_it = [&](const FileFacts& facts) {
      return std::ranges::count(facts.needed, file->FileName()) != 0;
    };
    if (file->IsExtension() || std::ranges::any_of(report.files, needs_it)) continue;
    for (Finding& finding : report.findings) {
      if (!codes.contains(finding.code) || finding.file != file->name) continue;
      finding.severity = std::min(finding.severity, Severity::kWarning);
    }
  }
}

// Only those that the Hub's loader would consider here are held against this environment.
Report AuditVariants(const fs::path& folder, const std::vector<fs::path>& variants,
                     const AuditOptions& options) {
  Report report{.kind = "variants", .loading_checked = false};
  for (const fs::path& file : ListFolder(folder)) {
    if (file.extension() != ".whl") continue;
    report.findings.push_back({"wheel-not-audited", Severity::kWarning, file.filename(),
                               "only the variants in this folder were audited",
                               "audit the wheel by its own name"});
  }
  std::string reasons;
  for (const fs::path& variant : variants) {
    const std::string name = variant.filename();
    const std::string reason = options.python ? WhyVariantDoesNotFit(name, *options.python) : "";
    AuditOptions narrowed = options;
    if (!reason.empty()) {
      reasons += fmt::format("\n{} {}", name, reason);
      narrowed.check_loading = false;
      narrowed.gpus = {};
    }
    Report one = Audit(OpenSubject(variant, options.SitePackages()), narrowed);
    report.loading_checked |= one.loading_checked;
    for (Finding& finding : one.findings) {
      if (finding.file != name && !finding.file.starts_with('/'))
        finding.file.insert(0, name + "/");
    }
    Append(report.findings, one.findings);
    for (FileFacts& facts : one.files) {
      facts.file.insert(0, name + "/");
      report.files.push_back(std::move(facts));
    }
  }
  if (options.check_loading && std::ranges::count(reasons, '\n') == std::ssize(variants)) {
    report.findings.push_back(NoVariantFits(options, folder.filename(), reasons));
  }
  Summarize(report);
  return report;
}

}  // namespace

const std::string& HostMachine() {
  static const std::string machine = [] {
    utsname names{};
    uname(&names);
    return std::string(names.machine);
  }();
  return machine;
}

Severity Context::ClaimSeverity() const {
  const bool lenient = options.after_build || subject.kind == Subject::Kind::kEnvironment;
  return lenient ? Severity::kWarning : Severity::kError;
}

std::string Context::RebuildHint(std::string_view purpose, std::string_view flags) const {
  if (options.after_build) return fmt::format("change the project so that it is built {}", purpose);
  return fmt::format("rebuild it {}: `torchkiln build SOURCE{}{}`", purpose,
                     flags.empty() ? "" : " ", flags);
}

std::string Context::RepairCommand() const {
  const bool nameable = !options.after_build && subject.kind != Subject::Kind::kEnvironment;
  return "torchkiln repair " + (nameable ? ShellQuote(subject.path.native()) : "WHEEL");
}

std::string Context::TorchName() const {
  const bool known = options.python && options.python->torch && !subject.IsTorch();
  return known ? "Torch " + options.python->torch->full_version : "this Torch";
}

GpuTargets GpuTargets::Parse(std::string_view list, std::string_view origin) {
  Strings nvidia, amd;
  for (const std::string& word : SplitAny(list, ";, \t\r\n")) {
    (ToLower(word).starts_with("gfx") ? amd : nvidia).push_back(word);
  }
  return {.nvidia = toolchain::ParseCudaArchs(Join(nvidia, " "), origin),
          .amd = toolchain::ParseRocmArchs(Join(amd, " "), origin),
          .requested = true};
}

GpuTargets FindGpus(store::Store& store, const toolchain::Python& python, const Environment& env) {
  GpuTargets gpus{.amd = toolchain::FindAmdGpus()};
  if (const auto driver = toolchain::FindNvidiaDriver(store, python.executable, env)) {
    gpus.driver = driver->cuda;
    for (const toolchain::Gpu& gpu : driver->gpus) gpus.nvidia.push_back(gpu.arch);
  }
  return gpus;
}

Report Audit(const Subject& subject, const AuditOptions& options,
             std::vector<fs::path>* consulted) {
  const Context context{subject, options};
  const bool environment = subject.kind == Subject::Kind::kEnvironment;
  Report report{.kind = std::string(subject.KindName()), .findings = subject.unreadable};
  CheckEachFile(context, report);
  ExcuseAlternatives(
      subject, {"gpu-not-covered", "driver-too-old"},
      [](const FileFacts& facts) { return !facts.gpu_images.empty(); }, report);
  if (options.policy.manylinux.empty()) {
    ExcuseAlternatives(
        subject, {"manylinux"}, [](const FileFacts&) { return true; }, report);
  }
  report.loading_checked = options.check_loading && CheckPlatform(context, report);
  if (subject.wheel) CheckWheel(context, report.loading_checked, report.findings);
  if (subject.kind == Subject::Kind::kVariant)
    CheckVariant(context, report.loading_checked, report.findings);
  if (environment) Append(report.findings, FindOverwrites(subject.root));
  try {
    CheckSharedUniqueSymbols(context, report.findings);
    if (report.loading_checked) {
      Loader loader(subject, options.python ? &*options.python : nullptr, options.env);
      CheckLoading(context, loader, report.findings);
      if (consulted != nullptr) *consulted = loader.Consulted();
    }
  } catch (const binary::FormatError& error) {
    if (subject.kind == Subject::Kind::kLibrary) throw;
    report.findings.push_back(DamagedFile(subject.Name(), error));
    report.loading_checked = false;
  }
  Summarize(report);
  return report;
}

Report Audit(const fs::path& path, const AuditOptions& options) {
  const std::vector<fs::path> variants = VariantsIn(Absolute(path));
  if (!variants.empty()) return AuditVariants(Absolute(path), variants, options);
  return Audit(OpenSubject(path, options.SitePackages()), options);
}

}  // namespace kiln::audit
