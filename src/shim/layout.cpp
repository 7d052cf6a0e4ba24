#include "shim/layout.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/embedded.h"
#include "base/error.h"
#include "base/hash.h"

namespace kiln::shim {
namespace {

constexpr std::string_view kShimFolder = "shims-1";
constexpr const char* kParentVariable = "TORCHKILN_SHIM_PARENT";

bool CanHoldScripts(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  struct statvfs volume {};
  return access(folder.c_str(), W_OK) == 0 && statvfs(folder.c_str(), &volume) == 0 &&
         (volume.f_flag & ST_NOEXEC) == 0 &&
         (volume.f_blocks == 0 || volume.f_bavail * volume.f_frsize > (4 << 20));
}

fs::path ChooseShimFolder(const fs::path& store_root, const Environment& env) {
  fs::path folder = fs::path(Lookup(env, kParentVariable)) / kShimFolder;
  if (folder.is_absolute() && IsPlainPath(folder) && CanHoldScripts(folder)) return folder;
  folder = store_root / kShimFolder;
  if (IsPlainPath(folder) && CanHoldScripts(folder)) return folder;
  const fs::path own = PlainTemporaryFolder() / fmt::format("torchkiln-user-{}", geteuid());
  mkdir(own.c_str(), 0700);
  struct stat status {};
  const bool is_ours = lstat(own.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                       status.st_uid == geteuid() && (status.st_mode & 022) == 0;
  if (is_ours && CanHoldScripts(own / kShimFolder)) return own / kShimFolder;
  throw Error(
      fmt::format("cannot keep the compiler shims in {} or {}", folder.string(), own.string()),
      "set TORCHKILN_CACHE to a folder of yours that allows programs, with no space in its path");
}

std::string HashedName(std::string_view kind, const Hasher& hasher) {
  return fmt::format("{}-{}", kind, hasher.Finish().Hex().substr(0, 12));
}

void WriteIfDifferent(const fs::path& path, std::string_view bytes, bool executable) {
  if (TryReadFile(path) != bytes) WriteFileAtomically(path, bytes, executable);
}

void PrependTo(Environment& env, const std::string& name, const fs::path& folder) {
  const std::string rest = Lookup(env, name);
  env[name] = rest.empty() ? folder.string() : folder.string() + ":" + rest;
}

bool IsLauncher(const fs::path& program) { return IsLauncherName(program.filename().native()); }

bool IsPlainCharacter(unsigned char c) {
  return std::isalnum(c) != 0 || c == '/' || c == '.' || c == '-' || c == '_';
}

// What a path stands for that goes on from a folder of shims with `rest`: "bin-HASH/g++". Paths
// that lead nowhere stay as they are.
std::string BehindShim(const std::string& folder, const std::string& rest) {
  const std::string part = rest.substr(0, rest.find('/'));
  std::error_code error;
  const fs::path toolkit = fs::read_symlink(folder + part + "/.toolkit", error);
  if (!error) return toolkit.native() + rest.substr(part.size());
  if (!part.starts_with("bin-") || !fs::is_regular_file(folder + rest, error)) return folder + rest;
  const Strings lines = SplitLines(TryReadFile(folder + rest).value_or(""));
  const Strings words = lines.size() == 3 ? ShellSplit(lines[2]) : Strings();  // exec COMPILER "$@"
  return words.size() == 3 ? words[1] : folder + rest;
}

// Passes over the links by which other compiler caches stand in for a compiler.
bool IsRealCompiler(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  return !error && !IsLauncher(target) && fs::is_regular_file(target, error) &&
         access(path.c_str(), X_OK) == 0;
}

std::map<std::string, fs::path> CompilersOn(const std::string& search_path) {
  std::map<std::string, fs::path> compilers;
  for (const std::string& folder : SplitAny(search_path, ":")) {
    if (!folder.starts_with('/')) continue;
    for (const fs::path& path : ListFolder(folder)) {
      const std::string name = path.filename();
      if (IsHostCompilerName(name) && !compilers.contains(name) && IsRealCompiler(path)) {
        compilers[name] = path;
      }
    }
  }
  return compilers;
}

// Where a toolkit lives in /usr or an environment, the view must not put the rest of that bin/
// at the front of PATH.
bool BelongsInView(const std::string& name, bool shared_folder) {
  const Strings tools = {"nv", "cuda", "cuobj", "ptxas", "fatbinary", "bin2c", "crt", "hip", "roc"};
  if (IsHostCompilerName(name)) return false;
  return !shared_folder ||
         std::ranges::any_of(tools, [&](const auto& tool) { return name.starts_with(tool); });
}

}  // namespace

Layout::Layout(const fs::path& store_root, const Environment& env)
    : folder_(ChooseShimFolder(store_root, env)), env_(env) {
  for (const char* name : {kParentVariable, kContextVariable, kJitVariable}) env_.erase(name);
  env_["PATH"] = PathWithoutShims(env.contains("PATH") ? Lookup(env, "PATH") : "/usr/bin:/bin");
  const Environment plain = env_;
  AddToolkit({"CUDA_HOME", "CUDA_PATH"}, "nvcc");
  AddToolkit({"ROCM_PATH", "ROCM_HOME"}, "hipcc");
  PrependTo(env_, "PATH", AddCompilers(CompilersOn(Lookup(plain, "PATH"))));
  for (const char* variable : {"CC", "CXX", "CUDAHOSTCXX", "CUDACXX", "PYTORCH_NVCC"}) {
    AddNamedCompiler(variable, plain);
  }
  BypassOtherCaches(plain);
  AddPythonHooks();
}

void Layout::AddShim(const fs::path& shim, const fs::path& compiler) {
  WriteIfDifferent(shim,
                   fmt::format("#!/bin/sh\n"
                               "[ -x \"${0}\" ] && exec \"${0}\" --as-compiler {1} \"$@\"\n"
                               "exec {1} \"$@\"\n",
                               kProgramVariable, ShellQuote(compiler.string())),
                   true);
  compilers_[shim] = compiler;
}

fs::path Layout::AddCompilers(const std::map<std::string, fs::path>& compilers) {
  Hasher hasher;
  for (const auto& [name, compiler] : compilers) hasher.Add(name).Add(compiler.string());
  fs::path bin = folder_ / HashedName("bin", hasher);
  for (const auto& [name, compiler] : compilers) AddShim(bin / name, compiler);
  return bin;
}

// The value is a path, or a command such as "ccache g++ -m64".
void Layout::AddNamedCompiler(const char* variable, const Environment& plain) {
  const std::string value = Lookup(plain, variable);
  Strings words = FindProgram(value, plain) ? Strings{value} : SplitAny(value);
  if (words.size() > 1 && IsLauncher(words[0])) words.erase(words.begin());
  if (words.empty()) return;
  const std::optional<fs::path> compiler = FindProgram(words[0], plain);
  if (!compiler || compilers_.contains(*compiler)) return;
  const std::string name = compiler->filename();
  const std::optional<fs::path> on_path = FindProgram(name, env_);
  const bool has_shim = on_path && compilers_.contains(*on_path) &&
                        (compilers_.at(*on_path) == *compiler || !IsRealCompiler(*compiler));
  if (has_shim) {
    words[0] = *on_path;
  } else if (IsHostCompilerName(name) || name == "nvcc") {
    words[0] = AddCompilers({{name, *compiler}}) / name;
  } else {
    return;
  }
  env_[variable] = Join(words, " ");
  if (env_[variable] != value) env_[kReplacedVariable] += " " + ShellJoin({env_[variable], value});
}

void Layout::AddToolkit(const Strings& variables, const std::string& driver) {
  const std::string home = Lookup(env_, variables[0]);
  std::error_code error;
  if (home.empty() || !fs::exists(fs::path(home) / "bin" / driver, error)) return;
  fs::path root = Absolute(home);
  // Under another torchkiln, the variable already names a view.
  if (root.parent_path().filename() == kShimFolder) root = fs::read_symlink(root / ".toolkit");
  const fs::path view = folder_ / HashedName("toolkit", Hasher().Add(root.string()).Add(driver));
  AddShim(view / "bin" / driver, root / "bin" / driver);
  // A link that is there already is right, since the folder is named after its target.
  fs::create_symlink(root, view / ".toolkit", error);
  for (const fs::path& entry : ListFolder(root)) {
    fs::create_symlink(entry, view / entry.filename(), error);
  }
  const bool shared = fs::exists(root / "bin/sh", error) || fs::exists(root / "bin/python3", error);
  for (const fs::path& entry : ListFolder(root / "bin")) {
    if (BelongsInView(entry.filename(), shared)) {
      fs::create_symlink(entry, view / "bin" / entry.filename(), error);
    }
  }
  for (const std::string& variable : variables) env_[variable] = view;
  PrependTo(env_, "PATH", view / "bin");
}

// Torch, CMake and others put a cache that they find in front of each compiler. It takes the shim
// for the compiler, so it would answer with an object from a build with other settings.
void Layout::BypassOtherCaches(const Environment& plain) {
  for (const char* name : {"TORCH_NO_COMPILER_WRAPPER", "CCACHE_DISABLE", "SCCACHE_RECACHE"}) {
    env_[name] = "1";
  }
  for (const char* name : {"ccache", "sccache"}) {
    const std::optional<fs::path> cache = FindProgram(name, plain);
    if (!cache) continue;
    const fs::path bin = folder_ / HashedName("bypass", Hasher().Add(cache->native()));
    WriteIfDifferent(bin / name,
                     fmt::format("#!/bin/sh\n"
                                 "case $1 in -* | '') exec {} \"$@\" ;; esac\n"
                                 "exec \"$@\"\n",
                                 ShellQuote(cache->native())),
                     true);
    PrependTo(env_, "PATH", bin);
  }
}

void Layout::AddPythonHooks() {
  std::map<std::string, std::string_view> modules;
  Hasher hasher;
  for (const auto& [path, text] : EmbeddedFiles()) {
    if (!path.starts_with("shim/data/")) continue;
    modules[fs::path(path).lexically_relative("shim/data")] = text;
    hasher.Add(path).Add(text);
  }
  python_folder_ = folder_ / HashedName("python", hasher);
  for (const auto& [name, text] : modules) {
    WriteIfDifferent(python_folder_ / name, text, text.starts_with("#!"));
  }
  PrependTo(env_, "PYTHONPATH", python_folder_);
}

std::optional<fs::path> Layout::CompilerFor(const std::string& path) const {
  for (const auto& [shim, compiler] : compilers_) {
    if (path == shim || path == compiler.native()) return compiler;
  }
  return std::nullopt;
}

std::string Layout::Unshim(std::string text) {
  const std::string mark = fmt::format("/{}/", kShimFolder);
  for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos;) {
    std::size_t begin = at;
    while (begin > 0 && IsPlainCharacter(text[begin - 1])) --begin;
    begin = text.find('/', begin);  // Past an option such as -I.
    const std::size_t rest = at + mark.size();
    std::size_t end = rest;
    while (end < text.size() && (IsPlainCharacter(text[end]) || text[end] == '+')) ++end;
    const std::string real =
        BehindShim(text.substr(begin, rest - begin), text.substr(rest, end - rest));
    text.replace(begin, end - begin, real);
    at = begin + real.size();
  }
  return text;
}

Strings Layout::Unshim(Strings argv) {
  for (std::string& word : argv) {
    // CMake pads a run path with colons if it is going to replace it at install time, and fails
    // then unless it finds the very text that it gave.
    if (!Contains(word, "-rpath") || !word.ends_with(':')) word = Unshim(std::move(word));
  }
  return argv;
}

Environment Layout::Unshim(Environment env) {
  for (const char* name :
       {kProgramVariable, kSocketVariable, kContextVariable, kJitVariable, kReplacedVariable}) {
    env.erase(name);
  }
  for (auto& [name, value] : env) {
    value = name == "PATH" || name == "PYTHONPATH" ? PathWithoutShims(value) : Unshim(value);
  }
  return env;
}

Environment WithLastingShims(Environment env) {
  fs::path data = Lookup(env, "XDG_DATA_HOME");
  if (!data.is_absolute()) data = fs::path(Lookup(env, "HOME")) / ".local/share";
  env[kParentVariable] = data / "torchkiln";
  return env;
}

bool IsHostCompilerName(std::string_view name) {
  const std::size_t last_letter = name.find_last_not_of("0123456789.");
  if (last_letter != std::string_view::npos && name[last_letter] == '-') {
    name = name.substr(0, last_letter);
  }
  if (name.starts_with("c89-") || name.starts_with("c99-")) return false;
  name.remove_prefix(name.rfind('-') + 1);
  return name == "gcc" || name == "g++" || name == "cc" || name == "c++" || name == "clang" ||
         name == "clang++";
}

bool IsCompilerName(std::string_view name) {
  return name == "nvcc" || name == "hipcc" || IsHostCompilerName(name);
}

bool IsLauncherName(std::string_view name) {
  return name == "ccache" || name == "sccache" || name == "distcc" || name == "icecc" ||
         name == "torchkiln";
}

std::optional<fs::path> FindCompiler(const std::string& name, const Environment& env) {
  const std::optional<fs::path> first = FindProgram(name, env);
  if (!first) return std::nullopt;
  if (IsRealCompiler(*first)) return Layout::Unshim(first->native());
  for (const std::string& folder : SplitAny(Lookup(env, "PATH"), ":")) {
    const fs::path path = Absolute(first->filename(), Absolute(folder));
    if (IsRealCompiler(path)) return Layout::Unshim(path.native());
  }
  return std::nullopt;
}

std::string PathWithoutShims(const std::string& search_path) {
  Strings folders = Split(search_path, ':');
  const std::string part = fmt::format("/{}/", kShimFolder);
  std::erase_if(folders, [&](const std::string& folder) { return Contains(folder, part); });
  return Join(folders, ":");
}

bool IsPlainPath(const fs::path& path) {
  return std::ranges::all_of(path.native(), IsPlainCharacter);
}

fs::path PlainTemporaryFolder() {
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  return !error && IsPlainPath(Absolute(folder)) ? Absolute(folder) : "/tmp";
}

}  // namespace kiln::shim
