#include "project/script_sandbox.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/embedded.h"
#include "base/error.h"
#include "base/log.h"
#include "toolchain/advice.h"

namespace kiln::project {
namespace {

bool MatchesAnyPattern(const Strings& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

Strings WithheldPatterns() {
  Strings patterns;
  for (const std::string& line : SplitLines(Embedded("project/data/withheld.txt"))) {
    for (const std::string& pattern : SplitAny(Split(line, '#')[0])) patterns.push_back(pattern);
  }
  return patterns;
}

std::vector<fs::path> HomeFolders(const Environment& env) {
  std::vector<fs::path> homes;
  if (Lookup(env, "HOME").starts_with('/')) homes.push_back(Absolute(Lookup(env, "HOME")));
  if (const passwd* user = getpwuid(geteuid())) homes.emplace_back(user->pw_dir);
  return homes;
}

// Those in search paths, in variables such as CUTLASS_DIR, in flags, and in all that --env gives.
std::vector<fs::path> PathsNamedBy(const Environment& env, const Environment& given) {
  const Strings locating = {"*PATH", "*_HOME", "*_ROOT", "*_DIR", "*_PREFIX", "*FLAGS", "*_ARGS"};
  std::vector<fs::path> paths;
  for (const auto& [name, value] : env) {
    if (!given.contains(name) && !MatchesAnyPattern(locating, name)) continue;
    Strings words = SplitAny(value, ":");
    for (const std::string& word : SplitAny(value, " :;,=")) words.push_back(word);
    for (std::string& word : words) {
      if (word.starts_with("-I") || word.starts_with("-L")) word.erase(0, 2);
      if (word.starts_with('/')) paths.push_back(Absolute(word));
    }
  }
  return paths;
}

// The installations that a program's chain of links passes through: the folders above each bin/.
void AddInstallations(fs::path program, std::vector<fs::path>& folders) {
  std::error_code error;
  for (int hops = 0; hops < 16 && !error; ++hops) {
    const fs::path prefix = program.parent_path().parent_path();
    folders.push_back(prefix.filename() == ".local" ? program.parent_path() : prefix);
    program = Absolute(fs::read_symlink(program, error), program.parent_path());
  }
}

std::vector<fs::path> ToolchainFolders(const toolchain::Toolchain& tools) {
  std::vector<fs::path> folders = tools.python.sys_path;
  folders.insert(folders.end(), {tools.python.prefix, tools.python.base_prefix});
  AddInstallations(tools.python.executable, folders);
  AddInstallations(tools.host.cxx, folders);
  if (const auto& torch = tools.python.torch) {
    // With split outputs, lib/ is a link that leads elsewhere.
    folders.insert(folders.end(), {torch->root, torch->root / "lib"});
  }
  if (tools.rocm) folders.push_back(tools.rocm->root);
  if (tools.cuda) {
    folders.insert(folders.end(), {tools.cuda->root, tools.cuda->installed});
    folders.insert(folders.end(), tools.cuda->linked.begin(), tools.cuda->linked.end());
  }
  return folders;
}

bool WantsSandbox(const std::string& mode) {
  if (mode == "off") return false;
  const std::optional<std::string>& obstacle = engine::WhyNoSandbox();
  if (!obstacle) return true;
  const std::string cure = toolchain::AdviceFor(*obstacle);
  if (mode == "require") {
    throw Error("--sandbox=require is set, but " + *obstacle,
                cure.empty()
                    ? "install bubblewrap and allow user namespaces, or leave the option out"
                    : cure);
  }
  static std::once_flag said;
  std::call_once(said, [&] {
    log::Warn(
        "the project's build scripts run without a sandbox: " + *obstacle,
        cure.empty() ? "--sandbox=require refuses to build so; --sandbox=off silences this" : cure);
  });
  return false;
}

}  // namespace

bool IsWithheld(std::string_view name) {
  static const Strings patterns = WithheldPatterns();
  return MatchesAnyPattern(patterns, std::string(name));
}

Environment ScriptEnvironment(const Context& context, const toolchain::Toolchain& tools) {
  Environment env = context.env;
  std::erase_if(env, [&](const auto& variable) {
    const auto& [name, value] = variable;
    const bool has_login = name.ends_with("_FIND_LINKS") && Contains(value, "@");
    return (IsWithheld(name) || has_login) && !context.options.env.contains(name);
  });
  tools.Export(env);
  env["PATH"] = tools.python.executable.parent_path().string() + ":" + Lookup(env, "PATH");
  env["PYTHONDONTWRITEBYTECODE"] = "1";  // The target environment is not ours to change.
  env["PYTHONUNBUFFERED"] = "1";
  // A code generator that walks a set would otherwise write other sources in every build.
  env.emplace("PYTHONHASHSEED", "0");
  // Packages installed with --user stay in sight when HOME moves.
  const std::string home = Lookup(context.env, "HOME");
  if (!home.empty()) env.emplace("PYTHONUSERBASE", home + "/.local");
  return env;
}

std::optional<engine::Confinement> ScriptConfinement(const Context& context,
                                                     const toolchain::Toolchain& tools,
                                                     const Environment& env) {
  if (!WantsSandbox(context.options.sandbox)) return std::nullopt;
  engine::Confinement confinement{.hidden = HomeFolders(context.env),
                                  .network = context.options.allow_network};
  confinement.hidden.push_back(context.store.root());
  std::vector<fs::path> closed = confinement.hidden;
  closed.insert(closed.end(), {"/tmp", "/var/tmp", "/run"});
  std::vector<fs::path> wanted = ToolchainFolders(tools);
  for (const fs::path& path : PathsNamedBy(env, context.options.env)) wanted.push_back(path);
  std::ranges::sort(wanted);
  for (const fs::path& path : wanted) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    if (error || std::ranges::count(confinement.readable, path) != 0) continue;
    const auto opens = [&](const fs::path& folder) {
      return IsWithin(fs::weakly_canonical(folder, error), real);
    };
    const auto covers = [&](const fs::path& folder) {
      return IsWithin(path, folder) || IsWithin(real, fs::weakly_canonical(folder, error));
    };
    if (std::ranges::any_of(closed, covers) && std::ranges::none_of(closed, opens)) {
      confinement.readable.push_back(path);
    }
  }
  return confinement;
}

}  // namespace kiln::project
