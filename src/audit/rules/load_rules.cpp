// Loads, on paper, every file that nothing else in the subject needs, and with it all that it
// needs.
//
// Real packages also hold libraries that are meant to load only on some machines, such as one for
// each CUDA version or a transport for each network. Only their Python code knows which, so faults
// in such plug-ins are no errors; faults in Python modules and Torch extensions are.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "audit/rules/rules.h"
#include "binary/demangle.h"

namespace kiln::audit {
namespace {

class LoadCheck {
 public:
  LoadCheck(const Context& context, Loader& loader) : context_(context), loader_(loader) {}
  void Run(Findings& findings);

 private:
  Findings CheckRoot(const NativeFile& root);
  Findings CheckIn(const NativeFile& root, Host host, std::set<const NativeFile*>& seen);
  void CheckLibraries(const NativeFile& file, const LoadedImage& image, Findings& findings);
  Finding ExplainMissing(const NativeFile& file, const Strings& names, const std::string& code);
  std::string MissingCode(const std::string& name);
  std::string OtherMajorOf(const std::string& name);
  fs::path Unreached(const std::string& name) const;
  void CheckSymbols(const NativeFile& file, const LoadedImage& image, Findings& findings) const;
  void CheckVersions(const NativeFile& file, const LoadedImage& image,
                     std::vector<binary::Symbol>& references, Findings& findings) const;

  const Context& context_;
  Loader& loader_;
  std::set<const NativeFile*> checked_;
};

// Modules first, then what nothing else needs; the rest are normally reached through those.
std::vector<const NativeFile*> InLoadOrder(const Context& context) {
  std::set<std::string_view> needed;
  std::vector<const NativeFile*> files;
  for (const auto& file : context.subject.files) {
    if (!file->IsLinkedElf() || file->elf->MachineName() != HostMachine()) continue;
    files.push_back(file.get());
    needed.insert(file->dynamic->needed.begin(), file->dynamic->needed.end());
  }
  const auto rank = [&](const NativeFile* file) {
    if (file->IsProgram()) return 4;
    if (needed.contains(file->FileName()) || needed.contains(file->dynamic->soname)) return 3;
    return file->IsPythonModule() ? 0 : file->IsExtension() ? 1 : 2;
  };
  std::stable_sort(files.begin(), files.end(), [&](auto a, auto b) { return rank(a) < rank(b); });
  return files;
}

void LoadCheck::Run(Findings& findings) {
  Findings of_plugins;
  const bool environment = context_.subject.kind == Subject::Kind::kEnvironment;
  bool something_loads = environment;
  for (const NativeFile* root : InLoadOrder(context_)) {
    if (checked_.contains(root)) continue;
    const Findings found = CheckRoot(*root);
    something_loads |= Count(found, Severity::kError) == 0;
    Findings& target = root->IsExtension() ? findings : of_plugins;
    target.insert(target.end(), found.begin(), found.end());
  }
  for (Finding& finding : of_plugins) {
    if (finding.severity == Severity::kError && something_loads) {
      finding.severity = environment ? Severity::kNote : Severity::kWarning;
      finding.hint =
          "if its package does not load it on this machine, nothing; otherwise " + finding.hint;
    }
    findings.push_back(std::move(finding));
  }
}

Findings LoadCheck::CheckRoot(const NativeFile& root) {
  if (root.IsProgram()) return CheckIn(root, Host::kNone, checked_);
  const LoadedImage alone = loader_.Load(root, Host::kPython);
  const bool brings_torch = std::ranges::any_of(
      alone.local, [](const NativeFile* file) { return file->Needs(LibraryKind::kTorch); });
  if (!brings_torch || !loader_.HasTorch()) {
    std::set<const NativeFile*> seen = checked_;
    Findings findings = CheckIn(root, Host::kPython, seen);
    if (Count(findings, Severity::kError) == 0 || !loader_.HasTorch()) {
      checked_ = std::move(seen);
      return findings;
    }
  }
  Findings findings = CheckIn(root, Host::kTorch, checked_);
  Strings supplied;
  for (const MissingLibrary& library : alone.missing) {
    const bool fresh = std::ranges::count(supplied, library.name) == 0;
    if (fresh && loader_.Image(Host::kTorch).Find(library.name)) supplied.push_back(library.name);
  }
  const bool routine = context_.subject.kind == Subject::Kind::kEnvironment ||
                       context_.subject.kind == Subject::Kind::kVariant;
  if (!supplied.empty() && !routine && Count(findings, Severity::kError) == 0) {
    findings.push_back({"import-torch-first", Severity::kNote, root.name,
                        fmt::format("it finds {} only after `import torch`", ListSome(supplied)),
                        "import torch before it, as most packages do themselves"});
  }
  return findings;
}

Findings LoadCheck::CheckIn(const NativeFile& root, Host host, std::set<const NativeFile*>& seen) {
  const LoadedImage image = loader_.Load(root, host);
  Findings findings;
  for (const NativeFile* file : image.local) {
    // What the process had already is not this subject's doing.
    if (!loader_.IsMember(file) && loader_.Image(host).Holds(file)) continue;
    if (!seen.insert(file).second) continue;
    CheckLibraries(*file, image, findings);
    CheckSymbols(*file, image, findings);
  }
  return findings;
}

// For libcudart.so.12, a libcudart.so.13 that the environment has; else "".
std::string LoadCheck::OtherMajorOf(const std::string& name) {
  if (KindOfLibrary(name) != LibraryKind::kCuda) return "";
  const std::string original = OriginalLibraryName(name);
  if (!Contains(original, ".so.")) return "";
  const std::string prefix = LibraryStem(name) + ".so.";
  const auto major = [&](const std::string& library) {
    return toolchain::Version::Leading(library.substr(library.find(".so.") + 4))[0];
  };
  for (const auto& [loaded, file] : loader_.Image(Host::kTorch).by_name) {
    if (loaded.starts_with(prefix)) return major(loaded) == major(original) ? "" : loaded;
  }
  return "";
}

// A library of that name that is installed or shipped, but off the search path.
fs::path LoadCheck::Unreached(const std::string& name) const {
  for (const auto& file : context_.subject.files) {
    if (file->FileName() == name) return file->name;
  }
  for (const fs::path& path : loader_.NvidiaLibraries()) {
    if (path.filename() == name) return path;
  }
  return {};
}

std::string LoadCheck::MissingCode(const std::string& name) {
  const LibraryKind kind = KindOfLibrary(name);
  const bool renamed = OriginalLibraryName(name) != name;
  if (kind == LibraryKind::kDriver && !renamed) return "no-driver";
  if (kind == LibraryKind::kTorch && !renamed) {
    return loader_.HasTorch() ? "torch-mismatch" : "no-torch";
  }
  if (!Unreached(name).empty()) return "unreachable-library";
  return OtherMajorOf(name).empty() ? "missing-library" : "cuda-major";
}

Finding LoadCheck::ExplainMissing(const NativeFile& file, const Strings& names,
                                  const std::string& code) {
  Finding finding{code, Severity::kError, file.name, "it needs " + Join(names, ", ")};
  if (code == "no-driver") {
    const bool expected = context_.options.after_build || !file.IsExtension() ||
                          context_.subject.kind == Subject::Kind::kEnvironment;
    finding.severity = expected ? Severity::kNote : Severity::kWarning;
    finding.message += ", and there is no NVIDIA driver on this machine; the file is not at fault";
    finding.hint = "use it where the driver is installed; start a container with `--gpus all`";
  } else if (code == "no-torch") {
    finding.message += ", but Torch is not installed in this environment";
    finding.hint = "install Torch, or name the environment that has it with --python";
  } else if (code == "torch-mismatch") {
    finding.message +=
        fmt::format(", which {} does not have: it was built for another backend or version",
                    context_.TorchName());
    finding.hint = context_.RebuildHint("against " + context_.TorchName());
  } else if (code == "cuda-major") {
    finding.message +=
        fmt::format(", but {} has {}: it was built for another major version of CUDA",
                    context_.TorchName(), OtherMajorOf(names[0]));
    finding.hint = context_.RebuildHint("with Torch's CUDA");
  } else if (code == "unreachable-library") {
    // Packages often load these by path first, and in an environment that may be any package.
    if (context_.subject.kind == Subject::Kind::kEnvironment) finding.severity = Severity::kWarning;
    finding.message += fmt::format("; there is {}, but its search path does not lead there",
                                   Unreached(names[0]).string());
    finding.hint =
        fmt::format("unless its package loads that first, run `{}`", context_.RepairCommand());
  } else {
    const Strings folders = file.SearchPath();
    finding.message += fmt::format(", which {} not on the system's library path{}",
                                   names.size() == 1 ? "is" : "are",
                                   folders.empty() ? "" : " or in " + ListSome(folders));
    finding.hint = fmt::format(
        "install it or add its folder to LD_LIBRARY_PATH; where it is found, "
        "`{}` bundles it",
        context_.RepairCommand());
  }
  return finding;
}

void LoadCheck::CheckLibraries(const NativeFile& file, const LoadedImage& image,
                               Findings& findings) {
  std::map<std::string, Strings> missing;
  for (const MissingLibrary& library : image.missing) {
    if (library.needed_by == &file) missing[MissingCode(library.name)].push_back(library.name);
  }
  for (const auto& [code, names] : missing) findings.push_back(ExplainMissing(file, names, code));

  for (const std::string_view needed : file.dynamic->needed) {
    const std::string name(needed);
    const NativeFile* library = image.Find(name);
    if (library == nullptr || loader_.Image(Host::kPython).Holds(library)) continue;
    if (file.Needs(LibraryKind::kTorch) && LibraryStem(name) == "libcudart" &&
        !OtherMajorOf(name).empty()) {
      findings.push_back(
          {"cuda-major", Severity::kWarning, file.name,
           fmt::format("it uses {} while {} uses {}: two major versions of CUDA in one process",
                       name, context_.TorchName(), OtherMajorOf(name)),
           context_.RebuildHint("with Torch's CUDA")});
    }
    const auto holds = [&](const fs::path& folder) { return IsWithin(library->path, folder); };
    if (!loader_.IsMember(library) && std::ranges::any_of(context_.options.build_folders, holds) &&
        !IsWithin(library->path, context_.options.python->prefix)) {
      findings.push_back({"build-path", Severity::kWarning, file.name,
                          fmt::format("it loads {} from where it was built", library->name),
                          "install that library with the package, and link with a RUNPATH that "
                          "starts at $ORIGIN"});
    }
  }
}

// Reports the symbol versions that `file` cannot get, and takes their symbols from `references`.
void LoadCheck::CheckVersions(const NativeFile& file, const LoadedImage& image,
                              std::vector<binary::Symbol>& references, Findings& findings) const {
  std::map<std::string_view, Strings> lacking;
  for (const binary::VersionNeed& need : file.dynamic->version_needs) {
    const NativeFile* provider = image.Find(need.library);
    const bool lacks =
        provider == nullptr
            ? std::ranges::count(file.dynamic->needed, need.library) == 0
            : !need.weak && !provider->dynamic->defined_versions.empty() &&
                  std::ranges::count(provider->dynamic->defined_versions, need.version) == 0;
    if (lacks) lacking[need.library].emplace_back(need.version);
  }
  for (const auto& entry : lacking) {
    const std::string_view library = entry.first;
    const Strings& versions = entry.second;
    Finding finding{"missing-version", Severity::kError, file.name};
    Strings shown;
    std::erase_if(references, [&](const binary::Symbol& symbol) {
      if (symbol.version_library != library) return false;
      if (std::ranges::count(versions, symbol.version) == 0) return false;
      finding.symbols.emplace_back(symbol.name);
      shown.push_back(fmt::format("{}@{}", binary::Demangle(symbol.name), symbol.version));
      return true;
    });
    if (const NativeFile* provider = image.Find(library)) {
      finding.message = fmt::format(
          "it needs {} of {}, but the copy that is loaded, {}, is older\nneeded for: {}",
          Join(versions, ", "), library, provider->name, ListSome(shown));
      finding.hint = context_.RebuildHint("on this system or an older one");
      if (library != "libc.so.6" && library != "libm.so.6") {
        finding.hint = fmt::format("update that {}, or {}", library, finding.hint);
      }
    } else {
      finding.code = "broken-version-table";
      finding.message = fmt::format(
          "it asks for symbol versions of {}, which it does not link; the loader aborts on that",
          library);
      finding.hint =
          "a tool renamed or removed that library and left this table behind; start "
          "again from the file as it was linked";
    }
    findings.push_back(std::move(finding));
  }
}

void LoadCheck::CheckSymbols(const NativeFile& file, const LoadedImage& image,
                             Findings& findings) const {
  std::set<LibraryKind> absent;
  for (const MissingLibrary& library : image.missing) absent.insert(KindOfLibrary(library.name));
  const bool only_driver_absent = absent.size() == absent.count(LibraryKind::kDriver);
  // Where a library is missing, only what surely is not from that library can be judged.
  const auto can_judge = [&](std::string_view name) {
    if (IsPythonSymbol(name))
      return context_.options.python && !absent.contains(LibraryKind::kPython);
    if (IsTorchSymbol(name)) return !absent.contains(LibraryKind::kTorch);
    return only_driver_absent && (absent.empty() || !IsDriverSymbol(name));
  };
  std::vector<binary::Symbol> references = file.Undefined();
  CheckVersions(file, image, references, findings);
  std::erase_if(references, [&](const binary::Symbol& symbol) {
    return symbol.binding == STB_WEAK || !can_judge(symbol.name) || image.Resolves(symbol);
  });
  if (!references.empty()) ExplainUndefined(context_, file, image, references, findings);
}

}  // namespace

void CheckLoading(const Context& context, Loader& loader, Findings& findings) {
  LoadCheck(context, loader).Run(findings);
}

}  // namespace kiln::audit
