#include "audit/repair/install_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "toolchain/llvm.h"

namespace kiln::audit {
namespace {

bool IsBuildersPath(std::string_view path) {
  return path.starts_with('/') && !IsMacosSystemPath(path);
}

std::string NewNameOf(const std::string& needed, const Subject& subject, const NativeFile& file) {
  if (needed.starts_with("@loader_path/") || IsMacosSystemPath(needed)) return needed;
  const std::string plain = fs::path(needed).filename();
  for (const auto& other : subject.files) {
    if (other.get() == &file || other->FileName() != plain || other->macho.empty()) continue;
    const bool found_already =
        std::ranges::any_of(file.SearchPath(), [&](const std::string& entry) {
          const std::string place = ReplaceAll(ReplaceAll(needed, "@rpath", entry), "@loader_path",
                                               file.path.parent_path().native());
          return entry.starts_with('@') && Absolute(place) == other->path;
        });
    if (found_already) return needed;
    return "@loader_path/" + other->path.lexically_relative(file.path.parent_path()).string();
  }
  const std::string portable = PortableInstallName(needed);
  const bool there = IsMacosSystemPath(portable) || KindOfLibrary(plain) == LibraryKind::kTorch;
  return there ? portable : needed;
}

// The names that it is loaded by and loads, with the edit applied.
std::set<std::string> LoadCommands(const NativeFile& file, const MachOEdit& edit) {
  std::set<std::string> commands;
  for (const binary::MachO& part : file.macho) {
    commands.insert(
        fmt::format("id {}", edit.install_name.empty() ? part.install_name : edit.install_name));
    for (const std::string_view needed : part.needed) {
      const auto renamed = edit.renames.find(std::string(needed));
      commands.insert(
          fmt::format("load {}", renamed == edit.renames.end() ? needed : renamed->second));
    }
    for (const std::string_view entry : part.rpaths) {
      if (std::ranges::count(edit.removed_rpaths, entry) == 0)
        commands.insert(fmt::format("rpath {}", entry));
    }
  }
  return commands;
}

}  // namespace

std::string PortableInstallName(std::string_view name) {
  if (!IsBuildersPath(name)) return std::string(name);
  const std::string plain = fs::path(name).filename();
  return plain.starts_with("libc++.1.") ? "/usr/lib/libc++.1.dylib" : "@rpath/" + plain;
}

MachOEdit PlanMachOEdit(const Subject& subject, const NativeFile& file, Strings& changes) {
  MachOEdit edit;
  if (IsBuildersPath(file.macho[0].install_name)) {
    edit.install_name = "@rpath/" + fs::path(file.macho[0].install_name).filename().string();
    changes.push_back(fmt::format("{}: install name set to {}", file.name, edit.install_name));
  }
  for (const std::string_view needed : file.Needed()) {
    const std::string name = NewNameOf(std::string(needed), subject, file);
    if (name == needed || !edit.renames.emplace(needed, name).second) continue;
    changes.push_back(fmt::format("{}: needs {} in place of {}", file.name, name, needed));
  }
  for (const std::string& entry : file.SearchPath()) {
    if (!IsBuildersPath(entry) || std::ranges::count(edit.removed_rpaths, entry) > 0) continue;
    edit.removed_rpaths.push_back(entry);
    changes.push_back(fmt::format("{}: {} removed from the search path", file.name, entry));
  }
  return edit;
}

void WriteEdited(const NativeFile& file, const MachOEdit& edit, const fs::path& copy,
                 const Environment& env) {
  Strings argv = {toolchain::RequireLlvmProgram("llvm-install-name-tool", env)};
  if (!edit.install_name.empty()) argv.insert(argv.end(), {"-id", edit.install_name});
  for (const auto& [from, to] : edit.renames) argv.insert(argv.end(), {"-change", from, to});
  for (const std::string& entry : edit.removed_rpaths)
    argv.insert(argv.end(), {"-delete_rpath", entry});
  argv.push_back(copy);
  WriteFile(copy, file.content.bytes(), /*executable=*/true);
  RunChecked({.argv = argv, .env = env});
  if (LoadCommands(NativeFile(file.name, copy, MappedFile(copy)), {}) != LoadCommands(file, edit)) {
    throw Error(fmt::format("{} did not change {} as it was asked to, so nothing was written",
                            argv[0], file.name),
                "install a newer LLVM");
  }
}

}  // namespace kiln::audit
