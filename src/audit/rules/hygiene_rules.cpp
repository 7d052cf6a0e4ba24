#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "audit/rules/rules.h"
#include "binary/demangle.h"

namespace kiln::audit {
namespace {

bool IsEnvironment(const Context& context) {
  return context.subject.kind == Subject::Kind::kEnvironment;
}

void CheckSearchPath(const Context& context, const NativeFile& file, Findings& findings) {
  Strings leaked;
  for (const std::string& entry : file.SearchPath()) {
    if (entry.starts_with("$ORIGIN") || entry.starts_with("${ORIGIN}") || entry.starts_with('@') ||
        (!file.elf && IsMacosSystemPath(entry))) {
      continue;
    }
    leaked.push_back(entry.starts_with('/') ? entry
                                            : fmt::format("'{}' (from the current folder)", entry));
  }
  for (const std::string_view name : file.Needed()) {
    if (file.elf && name.starts_with('/')) leaked.emplace_back(name);
  }
  if (leaked.empty()) return;
  findings.push_back(
      {"build-path", context.options.after_build ? Severity::kNote : Severity::kWarning, file.name,
       "it looks for libraries in places of the machine that built it: " + ListSome(leaked),
       fmt::format("run `{}`", context.RepairCommand())});
}

// The absolute paths of sources among a file's constants, which __FILE__ and assert leave there.
Strings SourcePathsIn(std::string_view constants) {
  constexpr std::string_view kStart("\0/", 2);
  static const std::set<fs::path> endings = {".c",   ".cc", ".cpp", ".cu",
                                             ".cuh", ".h",  ".hip", ".hpp"};
  Strings paths;
  for (std::size_t at = 0; (at = constants.find('/', at + 1)) != std::string_view::npos;) {
    if (constants.substr(at - 1, 2) != kStart) continue;
    std::string_view text = constants.substr(at, 1024);
    text = text.substr(0, text.find('\0'));
    if (!Contains(text.substr(text.size() - std::min<std::size_t>(text.size(), 4)), ".")) continue;
    // The engine's fixed names and the system's headers say nothing of the machine.
    if (text.starts_with("/_kiln/") || text.starts_with("/usr/")) continue;
    if (endings.contains(fs::path(text).extension())) paths.emplace_back(text);
  }
  return paths;
}

void CheckEmbeddedPaths(const Context& context, const NativeFile& file, Findings& findings) {
  const std::string_view bytes = file.content.bytes();
  Strings paths;
  for (const fs::path& folder : context.options.build_folders) {
    const std::string name = folder.string() + "/";
    if (memmem(bytes.data(), bytes.size(), name.data(), name.size())) paths.push_back(name);
  }
  const bool own_build = !paths.empty();
  const binary::Section* constants = file.elf ? file.elf->FindSection(".rodata") : nullptr;
  if (!own_build && constants != nullptr) paths = SourcePathsIn(constants->bytes);
  if (paths.empty()) return;
  findings.push_back({"source-path", own_build ? Severity::kWarning : Severity::kNote, file.name,
                      "it holds paths of the machine that built it: " + ListSome(paths, 2),
                      "it still works, but differs from a build made elsewhere; compile with "
                      "-ffile-prefix-map"});
}

void CheckBundled(const Context& context, const NativeFile& file, Findings& findings) {
  if (context.subject.kind == Subject::Kind::kLibrary || !IsWronglyBundled(file)) return;
  const bool driver = KindOfLibrary(file.FileName()) == LibraryKind::kDriver;
  findings.push_back(
      {driver ? "bundled-driver" : "bundled-torch", Severity::kError, file.name,
       driver ? "a copy of NVIDIA's driver library works only with the very kernel driver that it "
                "came with"
              : "a second copy of Torch has operators and types of its own, which the imported one "
                "never sees",
       fmt::format("`{}` removes it and links the real one", context.RepairCommand())});
}

// Apple's loader has no search path: a library is found by the very name that was linked.
void CheckInstallNames(const Context& context, const NativeFile& file, Findings& findings) {
  const auto shipped = [&](const std::string& place) {
    const fs::path path =
        Absolute(ReplaceAll(place, "@loader_path", file.path.parent_path().native()));
    return std::ranges::any_of(context.subject.files,
                               [&](const auto& other) { return other->path == path; });
  };
  Strings absolute, unfound;
  for (const std::string_view needed : file.Needed()) {
    const std::string name(needed);
    if (IsMacosSystemPath(name)) continue;
    const bool through_rpath = std::ranges::any_of(
        file.SearchPath(),
        [&](const std::string& entry) { return shipped(ReplaceAll(name, "@rpath", entry)); });
    if (name.starts_with('/')) {
      absolute.push_back(name);
    } else if (!shipped(name) && !through_rpath && KindOfLibrary(name) != LibraryKind::kTorch &&
               context.subject.kind != Subject::Kind::kLibrary) {
      unfound.push_back(name);
    }
  }
  const std::string hint = fmt::format("ship each library with it; `{}` then points at the copy",
                                       context.RepairCommand());
  if (!absolute.empty()) {
    findings.push_back(
        {"install-name", Severity::kError, file.name,
         "it links libraries by their place on the machine that built it: " + ListSome(absolute),
         hint});
  }
  if (!unfound.empty()) {
    findings.push_back({"install-name", Severity::kWarning, file.name,
                        "nothing shipped with it answers to " + ListSome(unfound), hint});
  }
}

void CheckEntryPoint(const NativeFile& file, Findings& findings) {
  const std::string name = file.FileName();
  if (!file.IsLinkedElf() || file.IsPythonModule()) return;
  if (!name.ends_with(".abi3.so") && !Contains(name, ".cpython-")) return;
  for (const binary::Symbol& symbol : file.elf->DynamicSymbols()) {
    if (!symbol.defined || !symbol.name.starts_with("PyInit_")) continue;
    findings.push_back(
        {"module-name", Severity::kWarning, file.name,
         fmt::format("`import` looks for PyInit_{}, but it defines {}",
                     name.substr(0, name.find('.')), symbol.name),
         "give the module the name of its file; with Torch, use TORCH_EXTENSION_NAME"});
    return;
  }
}

void CheckStack(const Context& context, const NativeFile& file, Findings& findings) {
  if (!file.AsksForExecutableStack()) return;
  const std::optional<toolchain::Python>& python = context.options.python;
  const bool refused_here = context.options.check_loading && file.IsExtension() && python &&
                            python->glibc >= toolchain::Version{{2, 41}};
  findings.push_back(
      {"executable-stack", refused_here ? Severity::kError : Severity::kWarning, file.name,
       "it asks for an executable stack, so glibc 2.41 and later refuse to load it",
       fmt::format("`{}` clears the request, which most likely comes from an assembly file without "
                   ".note.GNU-stack; or link with -Wl,-z,noexecstack",
                   context.RepairCommand())});
}

// GCC makes the statics of inline functions and templates unique in the process, however their
// libraries are loaded. That is meant for those of libraries that everyone shares.
Strings OwnUniqueSymbols(const NativeFile& file) {
  Strings symbols;
  if (!file.IsLinkedElf() || KindOfLibrary(file.FileName()) != LibraryKind::kOther) return symbols;
  for (std::uint32_t index = 1; index < file.dynamic->symbol_count(); ++index) {
    const binary::Symbol symbol = file.dynamic->SymbolAt(index);
    if (symbol.binding != STB_GNU_UNIQUE || IsTorchSymbol(symbol.name)) continue;
    const auto& sections = file.elf->sections();
    const bool constant =
        symbol.section < sections.size() && (sections[symbol.section].flags & SHF_WRITE) == 0;
    if (constant) continue;
    if (Contains(symbol.name, "torchkiln_runtime_")) continue;  // It is meant to be shared.
    const std::string_view scope = MangledScope(symbol.name);
    if (scope.empty() || scope.starts_with("8pybind11") || scope.starts_with("9__gnu_cxx"))
      continue;
    symbols.emplace_back(symbol.name);
  }
  return symbols;
}

Finding UniqueSymbolsFinding(const Context& context, const NativeFile& file, Severity severity,
                             const Strings& symbols, const std::string& sharer) {
  Strings names;
  for (const std::string& symbol : symbols)
    names.push_back(binary::Demangle(symbol).substr(0, 120));
  return {"unique-symbols",
          severity,
          file.name,
          fmt::format("in one process it would share {} with {}: {}",
                      Counted(symbols.size(), "static variable"), sharer, ListSome(names, 2)),
          context.RebuildHint("with -fno-gnu-unique"),
          symbols};
}

}  // namespace

bool IsWronglyBundled(const NativeFile& file) {
  const LibraryKind kind = KindOfLibrary(file.FileName());
  const fs::path folder = file.path.parent_path();
  if (kind == LibraryKind::kDriver) return folder.filename() != "stubs";
  // Other projects have a libshm too.
  return kind == LibraryKind::kTorch && LibraryStem(file.FileName()) != "libshm" &&
         !folder.native().ends_with("torch/lib");
}

void CheckHygiene(const Context& context, const NativeFile& file, Findings& findings) {
  CheckBundled(context, file, findings);
  CheckEntryPoint(file, findings);
  CheckStack(context, file, findings);
  if (IsEnvironment(context)) return;  // What is installed need not be fit to publish.
  CheckSearchPath(context, file, findings);
  CheckEmbeddedPaths(context, file, findings);
  if (!file.macho.empty()) CheckInstallNames(context, file, findings);
  if (const Strings symbols = OwnUniqueSymbols(file); !symbols.empty()) {
    // pip installs one version of a package, but two of a Hub kernel may well meet.
    const bool may_meet = context.subject.kind == Subject::Kind::kVariant ||
                          context.subject.kind == Subject::Kind::kLibrary;
    findings.push_back(UniqueSymbolsFinding(context, file,
                                            may_meet ? Severity::kWarning : Severity::kNote,
                                            symbols, "any other build of the same code"));
  }
}

void CheckSharedUniqueSymbols(const Context& context, Findings& findings) {
  const auto package_of = [](const NativeFile& file) { return *fs::path(file.name).begin(); };
  std::map<std::string, const NativeFile*> owners;
  for (const auto& file : context.subject.files) {
    if (context.subject.wheel || (IsEnvironment(context) && !file->Needs(LibraryKind::kTorch)))
      continue;
    std::map<std::string, Strings> shared;
    for (const std::string& symbol : OwnUniqueSymbols(*file)) {
      const NativeFile& owner = *owners.emplace(symbol, file.get()).first->second;
      if (package_of(owner) != package_of(*file)) shared[owner.name].push_back(symbol);
    }
    for (const auto& [other, symbols] : shared) {
      const Severity severity = context.options.after_build ? Severity::kNote : Severity::kWarning;
      findings.push_back(UniqueSymbolsFinding(context, *file, severity, symbols, other));
    }
  }
}

}  // namespace kiln::audit
