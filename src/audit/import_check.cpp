#include "audit/import_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/embedded.h"
#include "base/error.h"
#include "base/process.h"

namespace kiln::audit {
namespace {

constexpr double kImportTimeoutSeconds = 600;

// Stand-ins for the driver's libraries, for a machine that has none. They define what the subject
// calls, and every call fails with CUDA_ERROR_NO_DEVICE.
Strings MakeDriverStubs(const Subject& subject, const Environment& env, const fs::path& scratch) {
  std::map<std::string, std::set<std::string_view>> wanted;
  for (const auto& file : subject.files) {
    for (const std::string_view library : file->Needed()) {
      if (KindOfLibrary(library) != LibraryKind::kDriver || Contains(library, "/")) continue;
      std::set<std::string_view>& symbols = wanted[std::string(library)];
      for (const binary::Symbol& symbol : file->Undefined()) {
        if (IsDriverSymbol(symbol.name)) symbols.insert(symbol.name);
      }
    }
  }
  std::optional<fs::path> compiler;
  for (const std::string& name : {Lookup(env, "CXX"), std::string("c++"), std::string("cc")}) {
    if (!compiler && !name.empty() && !wanted.empty()) compiler = FindProgram(name, env);
  }
  Strings stubs;
  for (const auto& [library, symbols] : wanted) {
    std::string source;
    for (const std::string_view symbol : symbols) {
      source += fmt::format("int {}(void) {{ return 100; }}\n", symbol);
    }
    const fs::path stub = scratch / library;
    const bool made =
        compiler && RunProcess({.argv = {*compiler, "-shared", "-fPIC", "-nostdlib", "-x", "c", "-",
                                         "-Wl,-soname," + library, "-o", stub},
                                .env = env,
                                .input = source})
                        .ok();
    if (made) stubs.push_back(stub);
  }
  return stubs;
}

// The arguments of data/import_check.py that say what to load.
Strings ImportArguments(const Subject& subject, const OutputCheck& check) {
  const bool variant = subject.kind == Subject::Kind::kVariant && !check.imports;
  Strings arguments;
  if (variant) arguments.emplace_back("--variant");
  for (const std::string& name : check.imports.value_or(Strings())) {
    arguments.push_back("--package=" + name);
  }
  bool needs_torch = variant, is_torch = subject.IsTorch();
  std::set<std::string_view> needed;
  for (const auto& file : subject.files) {
    for (const std::string_view name : file->Needed()) needed.insert(name);
    needs_torch |= file->Needs(LibraryKind::kTorch) || file->Needs(LibraryKind::kCuda) ||
                   file->Needs(LibraryKind::kRocm);
    is_torch |= file->name.ends_with("torch/lib/libc10.so");
  }
  for (const auto& file : subject.files) {
    const bool installed = !subject.wheel || !subject.wheel->InstalledPath(file->name).empty();
    if (variant || check.imports || !installed || !file->IsLinkedElf() || file->IsProgram())
      continue;
    const std::string path = file->path.lexically_relative(subject.root);
    if (file->IsPythonModule()) {
      arguments.push_back("--module=" + path);
    } else if (file->Needs(LibraryKind::kTorch) && !needed.contains(file->FileName())) {
      arguments.push_back("--library=" + path);
    }
  }
  if (!arguments.empty() && needs_torch && !is_torch && check.python.torch) {
    arguments.emplace_back("--torch");
  }
  return arguments;
}

// A wheel's libraries may reach those of other packages through $ORIGIN/.., so what is installed
// appears beside it as links.
void InstallBeside(const Subject& subject, const fs::path& root) {
  subject.wheel->Unpack(root);
  for (const auto& file : subject.files) {
    for (const std::string& entry : file->SearchPath()) {
      const fs::path folder = file->FolderOfEntry(entry);
      if (!IsWithin(folder, subject.root) || folder == subject.root) continue;
      const fs::path top = *folder.lexically_relative(subject.root).begin();
      std::error_code taken;
      if (fs::exists(subject.root / top, taken))
        fs::create_symlink(subject.root / top, root / top, taken);
    }
  }
}

void ReadOutcome(const nlohmann::json& outcome, const Subject& subject, ImportResult& result) {
  const std::string name = outcome.value("name", ""), lacks = outcome.value("lacks", "");
  for (const std::string& file : outcome.value("loaded", Strings())) {
    result.loaded.insert(subject.root / file);
  }
  if (!lacks.empty()) {
    result.findings.push_back(
        {"import-not-checked", Severity::kWarning, name,
         fmt::format("its import stopped at '{}', which is not installed here", lacks),
         "install its dependencies and build again to have all of the import checked"});
  } else if (outcome.contains("error")) {
    result.findings.push_back({"import-failed", Severity::kError, name,
                               "it does not import:\n" + outcome.value("error", ""),
                               "fix the cause above; importing must also work without a GPU"});
  }
}

}  // namespace

ImportResult CheckImport(const Subject& subject, const OutputCheck& check,
                         const fs::path& scratch) {
  const Strings arguments = ImportArguments(subject, check);
  if (arguments.empty()) return {};
  const fs::path root = subject.wheel ? scratch / "site-packages" : subject.root;
  if (subject.wheel) InstallBeside(subject, root);
  Command command{.argv = {check.python.executable, "-c",
                           std::string(Embedded("audit/data/import_check.py")), root},
                  .cwd = scratch,
                  .env = check.env,
                  .timeout_seconds = kImportTimeoutSeconds};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  for (const std::string& stub : MakeDriverStubs(subject, check.env, scratch)) {
    command.argv.push_back("--stub=" + stub);
  }
  if (std::optional<engine::Confinement> confinement = check.confinement) {
    confinement->writable.push_back(scratch);
    if (!subject.wheel) confinement->readable.push_back(subject.root);
    command = engine::Confine(std::move(command), *confinement);
  }
  const ProcessResult process = RunProcess(command);

  ImportResult result;
  for (const std::string& line : SplitLines(process.out)) {
    if (!line.starts_with("@{")) continue;
    const nlohmann::json outcome = nlohmann::json::parse(line.substr(1), nullptr, false);
    if (outcome.is_object()) ReadOutcome(outcome, subject, result);
  }
  if (!process.ok()) {
    result.findings.push_back(
        {"import-failed", Severity::kError, subject.Name(),
         process.timed_out
             ? "importing it did not end within " + FormatDuration(kImportTimeoutSeconds)
             : fmt::format("the import check could not run:\n{}", Trim(process.err)),
         "run `torchkiln doctor` to check Python and Torch"});
  }
  return result;
}

}  // namespace kiln::audit
