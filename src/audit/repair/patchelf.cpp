#include "audit/repair/patchelf.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/process.h"

namespace kiln::audit {
namespace {

constexpr const char* kGetPatchelf =
    "install a recent one, for instance with `pip install patchelf`";

fs::path FindPatchelf(const AuditOptions& options) {
  Environment env = options.env;
  // One in the environment is usually newer than the system's.
  if (options.python) {
    env["PATH"] = options.python->executable.parent_path().string() + ":" + env["PATH"];
  }
  if (const std::optional<fs::path> found = FindProgram("patchelf", env)) return *found;
  throw InputError("this repair needs the program patchelf, which is not on PATH", kGetPatchelf);
}

// Everything that loading depends on, with the renames applied.
std::multiset<std::string> LoadingFacts(const NativeFile& file,
                                        const std::map<std::string, std::string>& renames) {
  const auto renamed = [&](std::string_view library) {
    const auto found = renames.find(std::string(library));
    return found == renames.end() ? std::string(library) : found->second;
  };
  std::multiset<std::string> facts;
  for (const std::string_view library : file.dynamic->needed) facts.insert(renamed(library));
  for (const binary::VersionNeed& need : file.dynamic->version_needs) {
    facts.insert(fmt::format("{} {}", renamed(need.library), need.version));
  }
  for (const binary::Symbol& symbol : file.elf->DynamicSymbols()) {
    facts.insert(
        fmt::format("{}@{} {}", symbol.name, symbol.version,
                    file.dynamic->FindDefinition(symbol.name, symbol.version).has_value()));
  }
  return facts;
}

bool CameOutAsAsked(const NativeFile& file, const ElfEdit& edit, const fs::path& copy) {
  try {
    const NativeFile patched(file.name, copy, MappedFile(copy));
    return patched.IsLinkedElf() && LoadingFacts(patched, {}) == LoadingFacts(file, edit.renames) &&
           patched.SearchPath() == edit.search_path.value_or(file.SearchPath()) &&
           patched.dynamic->soname == (edit.soname.empty() ? file.dynamic->soname : edit.soname);
  } catch (const binary::FormatError&) {
    return false;
  }
}

}  // namespace

void WritePatched(const NativeFile& file, const ElfEdit& edit, const fs::path& copy,
                  const AuditOptions& options) {
  WriteFile(copy, file.content.bytes(), /*executable=*/true);
  if (const auto flag = file.elf->executable_stack_flag(); flag && edit.clear_executable_stack) {
    const char cleared = static_cast<char>(file.content.bytes()[*flag] & ~PF_X);
    const Fd fd(open(copy.c_str(), O_WRONLY | O_CLOEXEC));
    if (pwrite(fd.get(), &cleared, 1, static_cast<off_t>(*flag)) != 1) {
      ThrowSystemError("cannot write " + copy.string());
    }
  }
  // One change at a time: some releases of patchelf mix up several.
  const auto run = [&](Strings arguments) {
    arguments.insert(arguments.begin(), FindPatchelf(options));
    arguments.push_back(copy);
    RunChecked({.argv = arguments, .env = options.env});
  };
  if (!edit.soname.empty()) run({"--set-soname", edit.soname});
  for (const auto& [from, to] : edit.renames) run({"--replace-needed", from, to});
  if (edit.search_path) run({"--remove-rpath"});
  if (edit.search_path && !edit.search_path->empty()) {
    Strings arguments = {"--set-rpath", Join(*edit.search_path, ":")};
    // Its libraries may rely on inheriting an RPATH, which a RUNPATH would end.
    if (file.dynamic->rpath && !file.dynamic->runpath) arguments.emplace_back("--force-rpath");
    run(arguments);
  }
  if (!CameOutAsAsked(file, edit, copy)) {
    throw Error(fmt::format("{} damaged its copy of {}, so nothing was written",
                            FindPatchelf(options).string(), file.name),
                kGetPatchelf);
  }
}

}  // namespace kiln::audit
