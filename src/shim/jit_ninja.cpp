#include "shim/jit_ninja.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/foreground.h"
#include "shim/layout.h"
#include "shim/ninja_log.h"

namespace kiln::shim {
namespace {

struct NinjaBuild {
  fs::path folder = ".";
  fs::path file = "build.ninja";  // Seen from `folder`.
};

// Nothing if the arguments may ask for something other than a build.
std::optional<NinjaBuild> BuildAskedFor(const Strings& arguments) {
  NinjaBuild build;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if ((*word == "-C" || *word == "-f") && word + 1 != arguments.end()) {
      fs::path& value = *word == "-C" ? build.folder : build.file;
      value = *++word;
    } else if (word->starts_with('-') && *word != "-v" && !word->starts_with("-j") &&
               !word->starts_with("-k")) {
      return std::nullopt;
    }
  }
  return build;
}

// As it would have been written outside `run`.
std::string PlainManifest(std::string text, const Environment& env) {
  const Strings pairs = ShellSplit(Lookup(env, kReplacedVariable));
  // Backwards: an inner `run` has replaced the values that an outer one gave.
  for (std::size_t end = pairs.size(); end >= 2; end -= 2) {
    for (const std::string after : {" ", "\n"}) {
      text = ReplaceAll(text, " " + pairs[end - 2] + after, " " + pairs[end - 1] + after);
    }
  }
  return Layout::Unshim(std::move(text));
}

// Nothing for a manifest of another kind, or one that has a launcher already.
std::optional<std::string> ManifestWithLauncher(const std::string& plain) {
  const std::string launcher =
      ReplaceAll(ShellQuote(fs::read_symlink("/proc/self/exe").native()), "$", "$$");
  Strings lines = Split(plain, '\n');
  bool changed = false;
  for (std::string& line : lines) {
    const Strings words = SplitAny(line);
    if (words.size() < 3 || words[1] != "=") continue;
    if (words[0] == "generator" || words[0] == "builddir" || words[0].ends_with("_launcher")) {
      return std::nullopt;
    }
    const std::string name = fs::path(words[2]).filename();
    if ((words[0] == "cxx" || words[0] == "cc" || words[0] == "nvcc") &&
        (IsCompilerName(name) || IsLauncherName(name))) {
      line.insert(line.find('=') + 1, " " + launcher);
      changed = true;
    }
  }
  return changed ? std::optional(Join(lines, "\n")) : std::nullopt;
}

void ReplaceInLog(const fs::path& folder, const Strings& from, const Strings& to) {
  const std::optional<std::string> log = TryReadFile(folder / ".ninja_log");
  if (log) WriteFileAtomically(folder / ".ninja_log", WithCommandsReplaced(*log, from, to));
}

}  // namespace

ProcessResult RunAsNinja(const Strings& arguments) {
  const Environment env = CurrentEnvironment();
  const std::optional<fs::path> ninja =
      FindProgram("ninja", {{"PATH", PathWithoutShims(Lookup(env, "PATH"))}});
  if (!ninja) throw Error("ninja was not found on PATH", "install it: pip install ninja");
  Command command{.argv = arguments};
  command.argv.insert(command.argv.begin(), *ninja);

  const std::optional<NinjaBuild> build = BuildAskedFor(arguments);
  if (!build) return RunInForeground(command);
  const std::string written = TryReadFile(build->folder / build->file).value_or("");
  const std::string plain = PlainManifest(written, env);
  const std::optional<std::string> launched = ManifestWithLauncher(plain);
  if (!launched) return RunInForeground(command);

  const auto commands_of = [&](const fs::path& file) {
    return SplitLines(
        RunProcess({.argv = {*ninja, "-f", file, "-t", "commands"}, .cwd = build->folder}).out);
  };
  const TempDir temporary;
  const fs::path copy = temporary / "build.ninja";
  WriteFile(copy, *launched);
  if (plain != written) WriteFileAtomically(build->folder / build->file, plain);
  const Strings theirs = commands_of(build->file);
  const Strings ours = commands_of(copy);
  ReplaceInLog(build->folder, theirs, ours);
  command.argv.insert(command.argv.end(), {"-f", copy});
  ProcessResult result = RunInForeground(command);
  ReplaceInLog(build->folder, ours, theirs);
  return result;
}

}  // namespace kiln::shim
