#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "audit/distributions.h"
#include "audit/doctor/doctor.h"
#include "audit/loader.h"
#include "audit/subject.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/process.h"
#include "toolchain/advice.h"
#include "toolchain/probe.h"

namespace kiln::audit {
namespace {

// What data/trace_import.py said.
struct ImportTrace {
  bool imported = false;
  std::string error;
  Strings context;    // Where the error was raised, what led to it, and what the import printed.
  Strings hidden;     // "A hides B", for two copies of a package.
  std::string lacks;  // The module that was not found.
  std::vector<fs::path> packages;
  std::vector<fs::path> tried;
};

// Without the tracebacks in it, and no longer than a screen.
std::string LastWords(const std::string& printed) {
  constexpr std::size_t kShownLines = 25;
  Strings lines;
  bool in_traceback = false;
  for (const std::string& line : SplitLines(printed)) {
    in_traceback = line.starts_with("Traceback (") || (in_traceback && line.starts_with(' '));
    if (!in_traceback && !Trim(line).empty()) lines.push_back(line.substr(0, 300));
  }
  if (lines.size() > kShownLines) lines.erase(lines.begin(), lines.end() - kShownLines);
  return Join(lines, "\n");
}

ImportTrace TraceImport(const Strings& modules, const AuditOptions& options) {
  Command command{.argv = {options.python->executable, "-c",
                           std::string(Embedded("audit/data/trace_import.py"))},
                  .env = options.env,
                  .timeout_seconds = 600};
  command.argv.insert(command.argv.end(), modules.begin(), modules.end());
  const ProcessResult result = RunProcess(command);
  ImportTrace trace;
  for (const std::string& field : Split(result.out, '\0')) {
    const std::string name = field.substr(0, field.find('=')),
                      value = field.substr(field.find('=') + 1);
    if (name == "imported") trace.imported = true;
    if (name == "error") trace.error = value;
    if (name == "context") trace.context.push_back(value);
    if (name == "hides") trace.hidden.push_back(value);
    if (name == "lacks") trace.lacks = value;
    if (name == "package") trace.packages.emplace_back(value);
    if (name == "tried" && value.starts_with('/')) trace.tried.push_back(Absolute(value));
  }
  if (const std::string printed = LastWords(result.err); !printed.empty()) {
    trace.context.push_back("it printed:\n" + printed);
  }
  if (trace.imported || !trace.error.empty()) return trace;
  trace.error = result.timed_out ? "it did not end within 10 minutes"
                                 : fmt::format("the interpreter died: {}",
                                               result.signal != 0
                                                   ? strsignal(result.signal)
                                                   : fmt::format("exit status {}", result.status));
  return trace;
}

void AddLibraryFolders(const Subject& subject, const AuditOptions& options,
                       std::set<fs::path>& folders) {
  Loader loader(subject, &*options.python, options.env);
  for (const auto& file : subject.files) {
    if (!file->IsLinkedElf()) continue;
    for (const auto& [name, library] : loader.Load(*file, Host::kNone).by_name) {
      folders.insert(toolchain::Resolved(library->path.parent_path()));
    }
  }
}

// The package's native files that the import tried, and the last one that it tried anywhere. A
// package may swallow a loader's error and fail later, so the last one alone is not enough.
Findings AuditTried(const ImportTrace& trace, const AuditOptions& options,
                    std::set<fs::path>& involved) {
  std::set<fs::path> suspects;
  for (const fs::path& file : trace.tried) {
    const auto holds = [&](const fs::path& package) { return IsWithin(file, package); };
    const bool named = Contains(trace.error, file.native()) ||
                       (!trace.imported && trace.lacks.empty() && file == trace.tried.back());
    if (named || std::ranges::any_of(trace.packages, holds)) suspects.insert(file);
  }
  Findings findings;
  for (const fs::path& file : suspects) {
    Subject subject = OpenFiles("/", {file.relative_path()});
    if (!trace.imported) AddLibraryFolders(subject, options, involved);
    for (Finding& finding : Audit(subject, options).findings) {
      const bool cosmetic = finding.code == "build-path" || finding.code == "python-abi";
      const bool blocks = !trace.imported && finding.code == "no-driver";
      const bool waits = finding.code == "kernels-waiting";
      if (cosmetic || (finding.severity == Severity::kNote && !blocks && !waits)) continue;
      // The package got by without it.
      if (trace.imported && !waits && !finding.code.starts_with("gpu-") &&
          finding.code != "driver-too-old") {
        finding.severity = Severity::kWarning;
      }
      if (!finding.file.starts_with('/')) finding.file.insert(0, "/");
      findings.push_back(std::move(finding));
    }
  }
  return findings;
}

// A module that was built for another Python is simply not seen.
std::optional<fs::path> BuiltForAnotherPython(const ImportTrace& trace,
                                              const AuditOptions& options) {
  std::vector<fs::path> roots = options.python->sys_path;
  roots.push_back(fs::current_path());
  std::vector<fs::path> stems;
  for (const fs::path& root : roots) stems.push_back(root / ReplaceAll(trace.lacks, ".", "/"));
  // `from . import _C` fails with another exception, which names only the last part.
  const Strings quoted = Split(trace.error, '\'');
  if (Contains(trace.error, "cannot import name") && quoted.size() > 1) {
    for (const fs::path& package : trace.packages) stems.push_back(package / quoted[1]);
  }
  for (const fs::path& stem : stems) {
    for (const fs::path& entry : ListFolder(stem.parent_path())) {
      if (entry.string().starts_with(stem.string() + ".cpython-") &&
          !entry.string().ends_with(options.python->extension_suffix)) {
        return entry;
      }
    }
  }
  return std::nullopt;
}

// In the packages, or in a folder from which their files load libraries.
Findings OverwritesIn(const std::vector<fs::path>& packages, const std::set<fs::path>& involved) {
  Findings findings;
  for (const fs::path& package : packages) {
    for (Finding& finding : FindOverwrites(package.parent_path())) {
      const fs::path file = package.parent_path() / finding.file;
      if (IsWithin(file, package) || involved.contains(toolchain::Resolved(file.parent_path()))) {
        findings.push_back(std::move(finding));
      }
    }
  }
  return findings;
}

Finding DescribeFailure(const std::string& module, const ImportTrace& trace, bool explained,
                        const AuditOptions& options) {
  Finding finding{"import-failed", Severity::kError, module, trace.error, "see the other findings"};
  for (const std::string& line : trace.context) finding.message += "\n" + line;
  const std::string advice = toolchain::AdviceFor(finding.message);
  const bool loader_failed = Contains(trace.error, ".so");
  if (!trace.hidden.empty() && !explained) {
    finding.code = "shadowed";
    finding.message += "\n" + Join(trace.hidden, "\n");
    finding.hint =
        "Python takes the first copy that it finds, and looks in the current folder and on "
        "PYTHONPATH first; start it from another folder, or build that copy in place";
  } else if (const std::optional<fs::path> file = BuiltForAnotherPython(trace, options)) {
    const std::string version = options.python->version.MajorMinor().Text();
    finding.code = "python-mismatch";
    finding.message +=
        fmt::format("\n{} was built for another Python than {}", file->string(), version);
    finding.hint = fmt::format(
        "install it again for Python {}, or rebuild it: `torchkiln build SOURCE`", version);
  } else if (!advice.empty() && trace.lacks.empty()) {
    finding.hint = advice;
  } else if (!trace.lacks.empty()) {
    finding.code = "not-installed";
    finding.hint = fmt::format(
        "install the package that has '{}' for {}, or name another environment with --python",
        trace.lacks, options.python->executable.string());
  } else if (!explained && loader_failed && options.python->torch && module != "torch" &&
             TraceImport({module, "torch"}, options).imported) {
    finding.code = "import-torch-first";
    finding.message += "\nit imports after `import torch`, which loads the libraries that it needs";
    finding.hint = "import torch before it, or mend its wheel with `torchkiln repair WHEEL`";
  } else if (!explained) {
    finding.hint = fmt::format(
        "torchkiln found no cause beyond what the import said; `python -c 'import {}'` shows the "
        "traceback",
        module);
  }
  return finding;
}

}  // namespace

Diagnosis DiagnoseModule(const std::string& module, const AuditOptions& options) {
  if (module.find_first_of("/ ") != std::string::npos || module.ends_with(".whl") ||
      module.ends_with(".so") || std::ranges::count(Split(module, '.'), "") != 0) {
    throw InputError(fmt::format("'{}' is not the name of a module", module),
                     "give a name as `import` takes it; for a file, use `torchkiln audit`");
  }
  const ImportTrace trace = TraceImport({module}, options);
  std::set<fs::path> involved;
  Diagnosis diagnosis{.findings = AuditTried(trace, options, involved)};
  diagnosis.components.emplace_back("module",
                                    module + (trace.imported ? " imports" : " does not import"));
  if (!trace.packages.empty()) diagnosis.components.emplace_back("location", trace.packages[0]);
  for (Finding& finding : OverwritesIn(trace.packages, involved))
    diagnosis.findings.push_back(std::move(finding));
  SortFindings(diagnosis.findings);
  if (!trace.imported) {
    const bool explained = Count(diagnosis.findings, Severity::kError) != 0 ||
                           std::ranges::count(diagnosis.findings, "no-driver", &Finding::code) != 0;
    diagnosis.findings.insert(diagnosis.findings.begin(),
                              DescribeFailure(module, trace, explained, options));
  }
  return diagnosis;
}

}  // namespace kiln::audit
