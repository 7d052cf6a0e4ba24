// What the fixup phase and recipes' own fix-ups need to know of, or do to, finished files.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "audit/native_file.h"
#include "audit/repair/install_names.h"
#include "base/error.h"
#include "base/process.h"
#include "project/recipe/tools/tools.h"
#include "toolchain/llvm.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

bool HasDebugData(const binary::ElfFile& elf) {
  return std::ranges::any_of(elf.sections(), [](const binary::Section& section) {
    return section.name.starts_with(".debug_") || section.name.starts_with(".zdebug_");
  });
}

bool HasSpareRunpath(const audit::NativeFile& file) {
  return std::ranges::any_of(file.SearchPath(), [&](const std::string& folder) {
    return folder.starts_with('/') && std::ranges::none_of(file.Needed(), [&](auto library) {
             return toolchain::Present(fs::path(folder) / library);
           });
  });
}

bool IsOfKind(const fs::path& path, const std::string& kind) {
  MappedFile content(path);
  if (content.bytes().starts_with("!<arch>\n")) {
    return kind == "any" || (kind == "debug" && Contains(content.bytes(), ".debug_"));
  }
  if (!binary::IsElf(content.bytes())) return false;
  try {
    const audit::NativeFile file(path, path, std::move(content));
    if (file.elf->machine() == EM_CUDA || file.elf->machine() == EM_AMDGPU) return false;
    if (kind == "debug") return HasDebugData(*file.elf);
    if (kind == "spare-runpath") return HasSpareRunpath(file);
    return kind == "any" || !file.Needed().empty();
  } catch (const binary::FormatError&) {
    return false;  // Test data, perhaps. The audit speaks of it if it matters.
  }
}

// The texts that stand for `target`: itself and, for a folder of links to programs, where they
// lead.
Strings SpellingsOf(const fs::path& target) {
  Strings spellings = {target};
  for (const fs::path& program : ListFolder(target / "bin")) {
    std::error_code error;
    const fs::path folder = fs::read_symlink(program, error).parent_path();
    if (Contains(folder.native(), "/shims-1/")) spellings.push_back(folder);
  }
  return spellings;
}

}  // namespace

void ListNativeFiles(const Strings& arguments) {
  const fs::path root = arguments.at(1);
  const bool is_folder = fs::is_directory(fs::symlink_status(root));
  for (const fs::path& name : is_folder ? ListFiles(root) : std::vector{root}) {
    const fs::path path = root / name;
    if (fs::is_regular_file(fs::symlink_status(path)) && IsOfKind(path, arguments.at(0))) {
      WriteAll(STDOUT_FILENO, path.native() + '\0');
    }
  }
}

void RemoveReferences(const Strings& arguments) {
  const Strings shared = SplitAny(Lookup(CurrentEnvironment(), kSharedPrefixesVariable), ":");
  Strings targets, files;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] != "-t") {
      files.push_back(arguments[i]);
    } else if (++i == arguments.size() || !arguments[i].starts_with('/')) {
      throw Error("remove-references-to: -t takes the path of a package");
    } else if (std::ranges::count(shared, arguments[i]) == 0) {
      std::ranges::copy(SpellingsOf(Absolute(arguments[i])), std::back_inserter(targets));
    }
  }
  for (const fs::path file : files) {
    if (!fs::is_regular_file(fs::symlink_status(file))) continue;
    const MappedFile content(file);
    const auto is_named = [&](const std::string& target) {
      return Contains(content.bytes(), target);
    };
    if (std::ranges::none_of(targets, is_named)) continue;
    std::string bytes(content.bytes());
    for (const std::string& target : targets) {
      std::string blank = target;  // Of the same length, so that a binary stays sound.
      std::ranges::replace_if(
          blank, [](char c) { return c != '/'; }, 'e');
      bytes = ReplaceAll(bytes, target, blank);
    }
    const fs::perms mode = fs::status(file).permissions();
    WriteFileAtomically(Absolute(file), bytes);
    fs::permissions(file, mode);
  }
}

void RunLlvmProgram(const Strings& arguments) {
  Strings argv = arguments;
  argv.at(0) = toolchain::RequireLlvmProgram(argv.at(0), CurrentEnvironment());
  const ProcessResult result = RunProcess({.argv = argv});
  WriteAll(STDOUT_FILENO, result.out);
  if (!result.ok()) throw Error(std::string(Trim(result.err)));
}

void RewriteMachOPaths(const Strings& arguments) {
  for (const fs::path path : arguments) {
    const audit::NativeFile file(path, Absolute(path), MappedFile(path));
    if (file.macho.empty()) {
      throw Error(fmt::format("rewrite-nix-paths-macho: {} is not a Mach-O file", path.string()));
    }
    audit::MachOEdit edit;
    for (const std::string_view needed : file.Needed()) {
      const std::string name = audit::PortableInstallName(needed);
      if (name != needed) edit.renames[std::string(needed)] = name;
    }
    if (edit.empty()) continue;
    const TempDir scratch(Absolute(path).parent_path());
    audit::WriteEdited(file, edit, scratch / "copy", CurrentEnvironment());
    fs::permissions(scratch / "copy", fs::status(path).permissions());
    fs::rename(scratch / "copy", path);
  }
}

}  // namespace kiln::project::recipe
