#include "compile/cache/tools.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <iterator>
#include <set>

#include "compile/command/invocation.h"
#include "compile/command/unsupported.h"
#include "engine/observer.h"
#include "engine/sandbox.h"

namespace kiln::compile {
namespace {

bool IsScript(const fs::path& program) {
  std::ifstream file(program, std::ios::binary);
  return file.get() == '#' && file.get() == '!';
}

// They differ from call to call and do not change an object, or we have seen to them already.
bool IsNeverPassed(const std::string& name) {
  const Argument variable{name};
  return variable.Is({"_",
                      "PWD",
                      "OLDPWD",
                      "SHLVL",
                      "TMPDIR",
                      "TMP",
                      "TEMP",
                      "TEMPDIR",
                      "COLUMNS",
                      "LINES",
                      "LANG",
                      "LANGUAGE",
                      "COLORTERM",
                      "NO_COLOR",
                      "GCC_COLORS",
                      "GCC_URLS",
                      "MAKEFLAGS",
                      "MFLAGS",
                      "MAKELEVEL",
                      "NVCC_PREPEND_FLAGS",
                      "NVCC_APPEND_FLAGS",
                      "PATH",
                      "LD_LIBRARY_PATH",
                      "LD_PRELOAD",
                      "LD_AUDIT"}) ||
         variable.StartsWith({"TERM", "LC_", "TORCHKILN_"});
}

bool IsSearchPath(const std::string& name) {
  return Argument{name}.Is({"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH",
                            "COMPILER_PATH", "GCC_EXEC_PREFIX", "NVCC_CCBIN"});
}

// An interpreter takes all variables at its start, so one counts as read if a script names it:
// $NAME, ${NAME}, $ENV{NAME} or "NAME".
void AddVariablesNamedIn(std::string_view script, std::set<std::string>& names) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  for (std::size_t at = 0; (at = script.find_first_of("${\"'", at)) < script.size();) {
    const char opening = script[at++];
    const auto end = std::find_if_not(script.begin() + at, script.end(), is_part);
    const std::string name(script.begin() + at, end);
    const bool is_quoted = opening == '"' || opening == '\'';
    if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0) continue;
    if (!is_quoted || (end != script.end() && *end == opening)) names.insert(name);
  }
}

Wrapping ObserveWrapping(Strings argv, const Request& request, Environment env) {
  const TempDir temporary;
  engine::Observer observer(temporary.path(), true);
  std::optional<engine::Confinement> confinement = request.confinement;
  if (confinement) confinement->writable.push_back(temporary.path());
  env["TMPDIR"] = temporary.path();
  observer.Attach(argv[0], env, confinement);
  const Command command{.argv = std::move(argv), .cwd = request.cwd, .env = std::move(env)};
  RunProcess(confinement ? engine::Confine(command, *confinement) : command);

  engine::Observation seen = observer.Finish(request.cwd);
  seen.variables.erase("HOME");  // Most programs ask. A script that names it gets it.
  Wrapping wrapping;
  for (const engine::Access& access : seen.accesses) {
    if (!access.path.starts_with('/')) {
      wrapping.looks_in_cwd = wrapping.looks_in_cwd || access.path != ".";
    } else if (access.kind == engine::Access::kRead && !IsWithin(access.path, temporary.path())) {
      wrapping.files.push_back(access.path);
    }
    if (access.kind != engine::Access::kRead) continue;
    const std::optional<std::string> text =
        ReadForCommand(request.cwd / access.path, 1 << 20, request.confinement);
    if (text && text->find('\0') == std::string::npos) AddVariablesNamedIn(*text, seen.variables);
  }
  std::ranges::copy_if(seen.variables, std::back_inserter(wrapping.variables), [](auto& name) {
    return !IsNeverPassed(name) && !IsSearchPath(name) &&
           name.find_first_of(" \n") == std::string::npos;
  });
  return wrapping;
}

Strings MemoKey(Strings argv, const Environment& env) {
  for (const auto& [name, value] : env) argv.push_back(name + "=" + value);
  return argv;
}

}  // namespace

StepEnvironment StepEnvironment::Of(const Request& request, const Strings& also) {
  // Huge pages for malloc spare cudafe++ and cicc nearly all their page faults.
  StepEnvironment env{
      .keyed = {{"LC_ALL", "C.UTF-8"}},
      .unkeyed = {{"GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216"}}};
  // These wrappers put names together as they run.
  const auto is_for_wrapper = [&](const Argument& variable) {
    return variable.StartsWith({"NIX_CFLAGS", "NIX_LDFLAGS", "NIX_HARDENING", "SPACK_", "OMPI_"}) &&
           IsScript(request.argv.at(0));
  };
  for (const auto& [name, value] : request.env) {
    const Argument variable{name};
    if (variable.Is({"PATH", "LD_LIBRARY_PATH"})) {
      env.unkeyed[name] = value;
    } else if (IsSearchPath(name)) {
      env.searches[name] = value;
    } else if (variable.Is({"SOURCE_DATE_EPOCH", "LD_RUN_PATH", "CUDAFE_FLAGS", "PTXAS_FLAGS",
                            "INCLUDES", "SYSTEM_INCLUDES", "CCC_OVERRIDE_OPTIONS"}) ||
               is_for_wrapper(variable) || std::ranges::binary_search(also, name) ||
               (IsHipcc(request.argv[0]) &&
                variable.StartsWith({"HIP", "ROCM_", "DEVICE_LIB_PATH"}))) {
      env.keyed.emplace(name, value);
    }
  }
  // Left to guess, hipcc hands the source to any nvcc that it finds.
  if (IsHipcc(request.argv[0])) env.keyed.emplace("HIP_PLATFORM", "amd");
  // A confined script must not load its own code into a compiler whose results others will use.
  if (request.confinement) {
    env.unkeyed["LD_LIBRARY_PATH"] = Lookup(CurrentEnvironment(), "LD_LIBRARY_PATH");
    if (env.unkeyed["LD_LIBRARY_PATH"].empty()) env.unkeyed.erase("LD_LIBRARY_PATH");
  }
  return env;
}

Environment StepEnvironment::All() const {
  Environment all = keyed;
  all.insert(searches.begin(), searches.end());
  all.insert(unkeyed.begin(), unkeyed.end());
  return all;
}

const Wrapping& ToolCache::WrappingOf(const Request& request) {
  const Driver driver = DriverOf(request.argv.at(0));
  Strings argv = {request.argv[0], "-###", "-c", "-x", "c", "/dev/null"};
  if (driver == Driver::kNvcc) {
    argv[1] = "--dryrun";
    const std::string host = ValueOf(ArgumentsOf(request), "-ccbin");
    if (!host.empty()) argv.push_back("-ccbin=" + host);
  }
  Environment env = StepEnvironment::Of(request).All();
  for (const auto& variable : request.env) {
    if (!IsNeverPassed(variable.first)) env.insert(variable);
  }
  // `export LIBRARY_PATH=/x:$LIBRARY_PATH` leaves an empty entry. GCC then looks for libraries in
  // the working folder, which tells nothing about a wrapper.
  if (env.contains("LIBRARY_PATH")) {
    Strings folders = Split(env["LIBRARY_PATH"], ':');
    std::erase_if(folders, [&](const std::string& folder) {
      return !folder.starts_with('/') && !fs::exists(request.cwd / folder / "specs");
    });
    env["LIBRARY_PATH"] = Join(folders, ":");
    if (folders.empty()) env.erase("LIBRARY_PATH");
  }
  return wrappings_.Get(MemoKey(argv, env), [&] { return ObserveWrapping(argv, request, env); });
}

StepEnvironment ToolCache::EnvironmentOf(const Request& request) {
  return StepEnvironment::Of(request, WrappingOf(request).variables);
}

const std::string& ToolCache::Ask(const Strings& argv, const Request& request) {
  const Environment env = EnvironmentOf(request).All();
  return answers_.Get(MemoKey(argv, env), [&] {
    Command command{.argv = argv, .cwd = request.cwd, .env = env, .merge_output = true};
    if (request.confinement) command = engine::Confine(std::move(command), *request.confinement);
    const ProcessResult result = RunProcess(command);
    if (!result.ok()) throw Unsupported(argv[0] + " says: " + std::string(Trim(result.out)));
    return result.out;
  });
}

const HostTool& ToolCache::Host(const fs::path& driver, const Arguments& options,
                                const Request& request) {
  Strings prefix = {driver};
  for (const Argument& option : options) {
    if (option.name == "-B") prefix.push_back("-B" + (request.cwd / option.value).string());
  }
  return hosts_.Get(MemoKey(prefix, EnvironmentOf(request).All()), [&] {
    const auto ask = [&](const std::string& question) {
      Strings argv = prefix;
      argv.push_back(question);
      return std::string(Trim(Ask(argv, request)));
    };
    const auto locate = [&](const Strings& names) {
      std::vector<fs::path> files = {driver};
      for (const std::string& name : names) {
        const std::string answer = ask("-print-prog-name=" + name);
        if (const auto found = FindProgram(answer, request.env)) files.push_back(*found);
      }
      return files;
    };
    const std::string version = ask("--version");
    const bool is_clang = Contains(version, "clang");
    if (!is_clang && !Contains(version, "Free Software Foundation")) {
      throw Unsupported(driver.string() + " is neither GCC nor Clang");
    }
    return HostTool{driver, is_clang,
                    locate(is_clang ? Strings{"clang", "as"} : Strings{"cc1plus", "cc1", "as"}),
                    FindProgram(ask("-print-prog-name=ld"), request.env)};
  });
}

Digest ProcessorDigest() {
  static const Digest digest = [] {
    Hasher hasher;
    for (const std::string& line : SplitLines(TryReadFile("/proc/cpuinfo").value_or(""))) {
      if (line.empty()) break;  // The first processor stands for all.
      if (Argument{line}.StartsWith(
              {"vendor", "cpu family", "model", "flags", "cache size", "Features", "CPU "})) {
        hasher.Add(line);
      }
    }
    return hasher.Finish();
  }();
  return digest;
}

}  // namespace kiln::compile
