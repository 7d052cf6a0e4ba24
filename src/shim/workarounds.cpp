#include "shim/workarounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <regex>
#include <set>
#include <utility>

#include "base/hash.h"
#include "toolchain/probe.h"

namespace kiln::shim {
namespace {

using toolchain::Present;

// The last group of each match, in lines that have `marker`. Long lines are cut, since std::regex
// recurses by the character.
std::set<std::string> Captures(const Strings& lines, std::string_view marker, const char* pattern) {
  std::set<std::string> found;
  for (const std::string& line : lines) {
    const std::size_t at = line.find(marker);
    if (at == std::string::npos) continue;
    const std::string rest = line.substr(at, 400);
    if (std::smatch match; std::regex_search(rest, match, std::regex(pattern))) {
      found.insert(match[match.size() - 1]);
    }
  }
  return found;
}

// Each public method amends `request` and returns the note, or returns "".
class Mender {
 public:
  Mender(compile::Request& request, std::string_view output, const WorkaroundSupplies& supplies)
      : request_(request), argv_(request.argv), lines_(SplitLines(output)), supplies_(supplies) {}

  // CUDA 13 moved Thrust, CUB and cuda/std into include/cccl, which only nvcc knows of.
  std::string FindHeader() {
    for (const std::string& header : Captures(
             lines_, "fatal error: ", R"(: '?([^\s':]+)(?:: No such file|' file not found))")) {
      if (header.starts_with('/') || header.starts_with('.')) continue;
      for (const fs::path& folder : Folders({"include", "include/cccl"})) {
        if (!Present(folder / header) || Has(folder)) continue;
        argv_.insert(argv_.end(), {"-isystem", folder});
        return fmt::format("the build lacks a header; adding {}, which has it", folder.string());
      }
    }
    return "";
  }

  // Wheels have libcudnn.so.9, but not the libcudnn.so that -lcudnn looks for.
  std::string FindLibraries() {
    Strings found;
    for (const std::string& name :
         Captures(lines_, " find ", R"(^ find (?:library )?-l([\w+.-]+))")) {
      const auto flag = std::ranges::find(argv_, "-l" + name);
      const fs::path library = flag == argv_.end() ? fs::path() : LibraryCalled(name);
      if (library.empty()) continue;
      std::ranges::replace(argv_, "-l" + name, "-l:" + library.filename().string());
      argv_.push_back("-L" + library.parent_path().string());
      found.push_back(fmt::format("{} for -l{}", library.string(), name));
    }
    return found.empty() ? "" : "the linker lacks a library; using " + Join(found, " and ");
  }

  std::string RaiseStandard() {
    const std::set<std::string> asked = Captures(
        lines_, "error",
        R"((?:You need|requires at least|error:? "?) ?C\+\+ ?(\d\d)(?: or later| to compile|\.))");
    if (asked.empty()) return "";
    const std::string& needed = *asked.rbegin();
    const std::regex flag(R"(((?:^|std=)(?:c|gnu)\+\+)(\w\w))");
    const Strings before = argv_;
    std::string old;
    for (std::size_t at = 1; at < argv_.size(); ++at) {
      if (!Contains(argv_[at], "-std=") && !argv_[at - 1].ends_with("-std")) continue;
      std::smatch match;
      if (argv_[at].size() > 1000 || !std::regex_search(argv_[at], match, flag)) continue;
      old = match[2];
      if (old[0] != '2' || old < needed) argv_[at].replace(match.position(2), 2, needed);
    }
    if (old.empty()) argv_.push_back("-std=gnu++" + needed);
    if (old.empty() && request_.argv[0].ends_with("nvcc")) argv_.back() = "-std=c++" + needed;
    if (argv_ == before) return "";
    return fmt::format("a header needs C++{0}; compiling with -std=c++{0} in place of {1}", needed,
                       old.empty() ? "the default" : "the build's -std=c++" + old);
  }

  // conda's Python links with an ld of its own, which may be too old for this system's libc.
  std::string DropCondaLinker() {
    const char* faults =
        "unknown type|skipping incompatible|unable to initialize|not recognized|"
        "unrecognized|unsupported|cannot find /|@GLIBC";
    if (Captures(lines_, "compiler_compat/ld", faults).empty()) return "";
    Strings kept;
    for (const std::string& word : argv_) {
      const bool names_it = word.ends_with("compiler_compat") || word.ends_with("compiler_compat/");
      if (names_it && kept.back() == "-B") {
        kept.pop_back();
      } else if (!names_it || !word.starts_with("-B")) {
        kept.push_back(word);
      }
    }
    if (kept == std::exchange(argv_, kept)) return "";
    return "conda's compiler_compat/ld cannot link on this system; using the compiler's own linker";
  }

  // glibc 2.41 declares sinpi and cospi, and 2.42 rsqrt, as noexcept; older CUDA headers do not.
  std::string MendMathHeader() {
    const std::set<std::string> names =
        Captures(lines_, "exception specification is incompatible",
                 R"re(previous function "((?:sinpi|cospi|rsqrt)f?)")re");
    if (names.empty() || supplies_.cuda_prefixes.empty()) return "";
    const fs::path include = supplies_.cuda_prefixes[0] / "include";
    // The rest come along, since they reach the mended ones by a path from their own folder.
    std::map<fs::path, std::string> files = {{"cuda_runtime.h", ""}};
    for (const fs::path& file : ListFolder(include / "crt")) files["crt" / file.filename()];
    Hasher hasher;
    for (auto& [name, text] : files) {
      text = TryReadFile(include / name).value_or("");
      if (name.stem() == "math_functions") text = WithNoexcept(text, names);
      hasher.Add(name.native()).Add(text);
    }
    const fs::path mended = supplies_.folder / ("cuda-math-" + hasher.Finish().Hex().substr(0, 12));
    if (Has("-I" + mended.string())) return "";
    for (const auto& [name, text] : files) {
      if (!Present(mended / name)) WriteFileAtomically(mended / name, text);
    }
    argv_.insert(argv_.begin() + 1, "-I" + mended.string());
    request_.roots.push_back({"cuda-math", mended});
    if (request_.confinement) request_.confinement->readable.push_back(mended);
    return fmt::format(
        "this glibc declares {} otherwise than CUDA's crt/math_functions.h; using a "
        "mended copy of that header",
        Join({names.begin(), names.end()}, ", "));
  }

 private:
  static std::string WithNoexcept(const std::string& header, const std::set<std::string>& names) {
    const std::string function = "(?:" + Join({names.begin(), names.end()}, "|") + R"()\([^()]*\))";
    const std::regex declaration("^((?:extern .*|__func__\\(\\w+) " + function + R"()(;|\);)\s*$)");
    const std::regex definition("^(__func__\\(\\w+ " + function + R"(\))\s*$)");
    std::string mended;
    for (std::string line : SplitLines(header)) {
      if (line.starts_with("extern ") || line.starts_with("__func__(")) {
        line = std::regex_replace(line, declaration, "$1 noexcept(true)$2");
        line = std::regex_replace(line, definition, "$1 noexcept(true)");
      }
      mended += line + "\n";
    }
    return mended;
  }

  bool Has(const std::string& word) const { return std::ranges::count(argv_, word) != 0; }

  std::vector<fs::path> Folders(const Strings& names) const {
    std::vector<fs::path> folders;
    for (const fs::path& prefix : supplies_.cuda_prefixes) {
      for (const std::string& name : names) folders.push_back(prefix / name);
    }
    return folders;
  }

  fs::path LibraryCalled(const std::string& name) const {
    for (const fs::path& folder : Folders({"lib64", "lib", "lib64/stubs", "lib/stubs"})) {
      for (const fs::path& file : ListFolder(folder)) {
        const std::string file_name = file.filename();
        if (file_name == "lib" + name + ".a" || file_name == "lib" + name + ".so" ||
            file_name.starts_with("lib" + name + ".so.")) {
          return file;
        }
      }
    }
    return {};
  }

  compile::Request& request_;
  Strings& argv_;
  const Strings lines_;
  const WorkaroundSupplies& supplies_;
};

}  // namespace

std::optional<Workaround> FindWorkaround(const compile::Request& failed, std::string_view output,
                                         const WorkaroundSupplies& supplies) {
  for (const auto mend : {&Mender::RaiseStandard, &Mender::FindHeader, &Mender::FindLibraries,
                          &Mender::DropCondaLinker, &Mender::MendMathHeader}) {
    Workaround workaround{failed};
    workaround.note = (Mender(workaround.request, output, supplies).*mend)();
    if (!workaround.note.empty()) return workaround;
  }
  return std::nullopt;
}

}  // namespace kiln::shim
