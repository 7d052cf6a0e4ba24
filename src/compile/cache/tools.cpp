#include "compile/cache/tools.h"

#include <fstream>

#include "compile/command/unsupported.h"
#include "compile/drivers/hip.h"
#include "engine/sandbox.h"

namespace kiln::compile {
namespace {

// A wrapper script may read any variable that it names.
std::string ScriptText(const fs::path& program) {
  std::ifstream file(program, std::ios::binary);
  if (file.get() != '#' || file.get() != '!') return "";
  return TryReadFile(program).value_or("");
}

bool WrapperMayRead(const std::string& script, const std::string& name) {
  if (script.empty() || name == "PWD" || name == "_" || name == "TMPDIR") return false;
  return Contains(script, "$" + name) || Contains(script, "${" + name) ||
         Contains(script, "\"" + name + "\"") || Contains(script, "'" + name + "'") ||
         Argument{name}.StartsWith(
             {"NIX_CFLAGS", "NIX_LDFLAGS", "NIX_HARDENING", "SPACK_", "OMPI_"});
}

Strings MemoKey(Strings argv, const Request& request) {
  for (const auto& [name, value] : StepEnvironment::Of(request).All()) {
    argv.push_back(name + "=" + value);
  }
  return argv;
}

}  // namespace

StepEnvironment StepEnvironment::Of(const Request& request) {
  StepEnvironment env{.keyed = {{"LC_ALL", "C.UTF-8"}}};
  const std::string script = ScriptText(request.argv.at(0));
  for (const auto& [name, value] : request.env) {
    const Argument variable{name};
    if (variable.Is({"PATH", "LD_LIBRARY_PATH"})) {
      env.unkeyed[name] = value;
    } else if (variable.Is({"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH",
                            "COMPILER_PATH", "GCC_EXEC_PREFIX", "NVCC_CCBIN"})) {
      env.searches[name] = value;
    } else if (variable.Is({"SOURCE_DATE_EPOCH", "LD_RUN_PATH", "CUDAFE_FLAGS", "PTXAS_FLAGS",
                            "INCLUDES", "SYSTEM_INCLUDES", "CCC_OVERRIDE_OPTIONS"}) ||
               WrapperMayRead(script, name) ||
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

const std::string& ToolCache::Ask(const Strings& argv, const Request& request) {
  return answers_.Get(MemoKey(argv, request), [&] {
    Command command{.argv = argv,
                    .cwd = request.cwd,
                    .env = StepEnvironment::Of(request).All(),
                    .merge_output = true};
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
  return hosts_.Get(MemoKey(prefix, request), [&] {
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
                    locate({"collect2", "ld", "lto1"})};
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
