#include "audit/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "audit/abi.h"
#include "audit/audit.h"
#include "audit/import_check.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/log.h"
#include "base/version.h"
#include "toolchain/probe.h"

namespace kiln::audit {
namespace {

// The remembered answer is the warnings' text, the notes' text and HubRefusal, with this between.
constexpr char kNextText = '\f';

Strings CheckKey(store::Store& store, const OutputCheck& check) {
  Strings key = {"output-check-2",
                 std::string(ProgramVersion()),
                 std::string(Embedded("audit/data/import_check.py")),
                 check.python.stamp.Hex(),
                 check.output.filename(),
                 std::string(toolchain::BackendName(check.backend)),
                 Join(check.archs, " "),
                 check.require_gpu_code ? "gpu code" : "",
                 check.imports ? "import " + Join(*check.imports, " ") : ""};
  for (const char* name : {"LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"}) {
    key.push_back(Lookup(check.env, name));
  }
  const auto add = [&](const fs::path& path) {
    key.push_back(store.FileDigest(path).value_or(Digest()).Hex());
  };
  if (!fs::is_directory(check.output)) {
    add(check.output);
    return key;
  }
  for (const fs::path& file : ListFiles(check.output)) {
    key.push_back(file);
    add(check.output / file);
  }
  return key;
}

// A package may load a library by path before the module that needs it, which no audit can see.
void YieldToImport(const Subject& subject, const ImportResult& imported, Findings& findings) {
  for (const auto& file : subject.files) {
    if (!imported.loaded.contains(file->path)) continue;
    for (Finding& finding : findings) {
      const bool about_loading = finding.code.ends_with("-library") ||
                                 finding.code == "undefined-symbol" || finding.code == "not-linked";
      if (about_loading && finding.file == file->name && finding.severity == Severity::kError) {
        finding.severity = Severity::kNote;
        finding.hint = "nothing: it loaded, since its package provides that first";
      }
    }
  }
}

Findings AuditAndImport(store::Store& store, const OutputCheck& check,
                        std::vector<fs::path>& consulted) {
  const AuditOptions options{.python = check.python,
                             .env = check.env,
                             .gpus = GpuTargets::Parse(Join(check.archs, " "), "the build"),
                             .after_build = true,
                             .build_folders = check.build_folders};
  const Subject subject = OpenSubject(check.output, options.SitePackages());
  const TempDir scratch = store.MakeScratch();
  std::future<ImportResult> import =
      std::async(std::launch::async, [&] { return CheckImport(subject, check, scratch.path()); });
  Report report = Audit(subject, options, &consulted);
  const ImportResult imported = import.get();
  Findings& findings = report.findings;
  YieldToImport(subject, imported, findings);
  findings.insert(findings.end(), imported.findings.begin(), imported.findings.end());
  if (check.require_gpu_code && report.gpu_archs.empty()) {
    findings.push_back(
        {"no-gpu-code", Severity::kError, subject.Name(),
         fmt::format("it was built for {}, but holds no GPU code",
                     toolchain::BackendName(check.backend)),
         "its build script skipped that part: switch it on with --env, or let the script see a GPU "
         "with --sandbox=off; for a build without GPU code pass --backend cpu"});
  }
  SortFindings(findings);
  return findings;
}

// A variant that needs a newer glibc works where it was built, so that finding is only a note.
std::string HubRefusal(const fs::path& output, const Findings& findings) {
  const auto too_new = [](const Finding& finding) {
    return finding.code == "manylinux" && finding.severity == Severity::kNote;
  };
  if (std::ranges::none_of(findings, too_new)) return "";
  return fmt::format(
      "the Hub would refuse {}, which needs more than manylinux_2_28; to publish "
      "it, build it with --portable",
      output.filename().string());
}

toolchain::Version PolicyVersion(const std::string& text) {
  const auto version =
      text.starts_with("manylinux") ? ParseManylinux(text) : toolchain::Version::Parse(text);
  if (version || text.empty()) return version.value_or(toolchain::Version());
  throw InputError(fmt::format("'{}' is neither a version nor a manylinux level", text),
                   "write it as 3.9 or manylinux_2_28");
}

}  // namespace

void CheckOutput(store::Store& store, const OutputCheck& check) {
  const std::string answer = toolchain::Remember(store, CheckKey(store, check), [&] {
    toolchain::ProbeResult result;
    const Findings findings = AuditAndImport(store, check, result.watched);
    std::string notes;
    for (const Finding& finding : findings) {
      (finding.severity == Severity::kNote ? notes : result.answer) += FormatFinding(finding);
    }
    if (const int errors = Count(findings, Severity::kError); errors != 0) {
      log::Raw(result.answer);
      if (check.report_to != nullptr)
        check.report_to->accounts().NoteFindings(result.answer + notes);
      throw Error(fmt::format("{} was built, but would not work: its check found {}",
                              check.output.filename().string(), Counted(errors, "error")),
                  "see the findings above");
    }
    result.answer += kNextText + notes + kNextText + HubRefusal(check.output, findings);
    return result;
  });
  const Strings texts = Split(answer, kNextText);
  if (check.report_to != nullptr) check.report_to->accounts().NoteFindings(texts[0] + texts[1]);
  if (!texts[0].empty()) log::Raw(texts[0]);
  if (log::IsVerbose()) log::Raw(texts[1]);
  log::Note(texts[2]);
  log::Detail(fmt::format("{}: audited, and it imports", check.output.filename().string()));
}

Policy ParsePolicy(const AbiPolicy& policy) {
  return {PolicyVersion(policy.manylinux), PolicyVersion(policy.python_abi),
          PolicyVersion(policy.torch_stable_abi), PolicyVersion(policy.macos)};
}

Strings CheckAbi(const fs::path& path, const AbiPolicy& policy) {
  Strings lines;
  for (const Finding& finding :
       Audit(path, {.policy = ParsePolicy(policy), .check_loading = false}).findings) {
    const bool about_abi = finding.code == "manylinux" || finding.code.ends_with("-abi") ||
                           finding.code == "macos-version" || finding.code == "damaged-file";
    if (about_abi && finding.severity == Severity::kError) {
      lines.push_back(finding.file + ": " + finding.message);
    }
  }
  return lines;
}

}  // namespace kiln::audit
