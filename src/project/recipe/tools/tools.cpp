#include "project/recipe/tools/tools.h"

#include <fmt/core.h>

#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "package/archive.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

// See phase_log.h.
void Tell(std::string_view kind, std::string_view message) {
  log::Raw(fmt::format("\n@kiln-{} {}\n", kind, ReplaceAll(message, "\n", "\\n")));
}

void UnpackHere(const Strings& arguments) {
  const TempDir scratch(fs::current_path(), ".unpacking-");
  package::ExtractArchive(arguments.at(0), scratch / "files");
  for (const fs::path& entry : ListFolder(scratch / "files")) {
    fs::rename(entry, entry.filename());
  }
}

}  // namespace

void WarnFromTool(std::string_view message) { Tell("warning", message); }

std::optional<int> RunIfRecipeTool(int argc, char** argv) {
  if (argc < 3 || std::string_view(argv[1]) != "--recipe-tool") return std::nullopt;
  const std::map<std::string_view, void (*)(const Strings&)> tools = {
      {"substitute", Substitute},
      {"unpack", UnpackHere},
      {"wheel-request", PrintWheelRequest},
      {"edit-dependencies", EditDependencies},
      {"install-wheel", InstallWheel},
      {"pack-wheel", PackWheel},
      {"build2cmake", Build2cmake},
      {"kernel-abi-check", KernelAbiCheck},
      {"native-files", ListNativeFiles},
      {"remove-references-to", RemoveReferences},
      {"llvm", RunLlvmProgram},
      {"rewrite-nix-paths-macho", RewriteMachOPaths},
  };
  try {
    tools.at(argv[2])(Strings(argv + 3, argv + argc));
    return 0;
  } catch (const Error& error) {
    Tell("error", error.what());
    if (!error.hint().empty()) Tell("hint", error.hint());
    return 1;
  }
}

}  // namespace kiln::project::recipe
