#include "shim/nix_flags.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "compile/command/arguments.h"

namespace kiln::shim {
namespace {

bool StartsWithAnyOf(std::string_view word, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return word.starts_with(start); });
}

// Naming a folder again with -isystem would move it to the end of the search.
bool NamesIncludeFolder(const Strings& argv, const std::string& folder) {
  return std::ranges::any_of(argv, [&](const std::string& word) {
    return word == folder || word == "-I" + folder || word == "-isystem=" + folder;
  });
}

void AddCompilerFlags(Strings& argv, const Strings& flags, bool nvcc) {
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string& flag = flags[i];
    const bool has_value =
        (flag == "-isystem" || flag == "-I" || flag == "-D" || flag == "-include") &&
        i + 1 < flags.size();
    if (has_value) {
      const std::string& value = flags[++i];
      if (flag != "-isystem" || !NamesIncludeFolder(argv, value))
        argv.insert(argv.end(), {flag, value});
    } else if (nvcc && !StartsWithAnyOf(flag, {"-I", "-D", "-U", "-L", "-l"})) {
      argv.insert(argv.end(), {"-Xcompiler", ReplaceAll(flag, ",", "\\,")});
    } else {
      argv.push_back(flag);
    }
  }
}

// Of the host code. nvcc takes its own -O as well as the host compiler's, after -Xcompiler.
std::string LastOptimisation(const Strings& words) {
  std::string level;
  for (size_t i = 1; i < words.size(); ++i) {
    const bool for_another = StartsWithAnyOf(words[i], {"-Wl,", "-D", "-Xptxas"}) ||
                             words[i - 1] == "-Xptxas" || words[i - 1] == "-Xlinker";
    for (const std::string& part : SplitAny(for_another ? "" : words[i], ",= ")) {
      if (part.starts_with("-O")) level = part;
    }
  }
  return level;
}

// As in nixpkgs, it is `fortify` that brings the default of -O2, since it does nothing without.
Strings FortifyFlags(const Strings& kinds, const Strings& words, bool nvcc) {
  const bool third = std::ranges::count(kinds, "fortify3") > 0;
  if (!third && std::ranges::count(kinds, "fortify") == 0) return {};
  const std::string level = LastOptimisation(words);
  Strings flags = level.empty() ? Strings{"-O2"} : Strings();
  const auto decides = [](const std::string& word) { return Contains(word, "_FORTIFY_SOURCE"); };
  if (level == "-O0" || std::ranges::any_of(words, decides)) return flags;
  // Older releases of nvcc lack the builtin that level 3 rests on.
  flags.insert(flags.end(), {"-U_FORTIFY_SOURCE",
                             third && !nvcc ? "-D_FORTIFY_SOURCE=3" : "-D_FORTIFY_SOURCE=2"});
  return flags;
}

Strings HardeningFlags(const Strings& kinds, const Strings& words, bool nvcc) {
  static const std::map<std::string, const char*> table = {
      {"format", "-Wformat -Wformat-security -Werror=format-security"},
      {"glibcxxassertions", "-D_GLIBCXX_ASSERTIONS"},
      {"nostrictaliasing", "-fno-strict-aliasing"},
      {"pic", "-fPIC"},
      {"stackclashprotection", "-fstack-clash-protection"},
      {"stackprotector", "-fstack-protector-strong"},
      {"strictoverflow", "-fno-strict-overflow"},
      {"trivialautovarinit", "-ftrivial-auto-var-init=pattern"},
      {"zerocallusedregs", "-fzero-call-used-regs=used-gpr"}};
  Strings flags = FortifyFlags(kinds, words, nvcc);
  for (const std::string& kind : kinds) {
    const auto found = table.find(kind);
    if (found != table.end()) std::ranges::copy(SplitAny(found->second), std::back_inserter(flags));
  }
  return flags;
}

// The flags are for this machine's processor and its linker, not for a GPU or another system.
bool HasOtherTarget(const Strings& argv) {
  return fs::path(argv[0]).filename() == "hipcc" ||
         std::ranges::any_of(argv, [](const std::string& word) {
           return word == "hip" || word == "cuda" || Contains(word, "-apple-") ||
                  StartsWithAnyOf(word, {"--offload-arch", "--cuda-gpu-arch", "-xhip", "-xcuda"});
         });
}

void Harden(Strings& argv, const Environment& env, bool nvcc, bool links) {
  const Strings kinds = SplitAny(Lookup(env, kHardeningVariable));
  if (!nvcc && HasOtherTarget(argv)) return;
  Strings front;
  AddCompilerFlags(front, HardeningFlags(kinds, argv, nvcc), nvcc);
  for (const auto& [kind, keyword] : {std::pair{"relro", "relro"}, {"bindnow", "now"}}) {
    if (!links || std::ranges::count(kinds, kind) == 0) continue;
    front.insert(front.end(), {"-Xlinker", "-z", "-Xlinker", keyword});
  }
  argv.insert(argv.begin() + 1, front.begin(), front.end());
}

}  // namespace

Strings WithNixFlags(Strings argv, const Environment& env) {
  if (!env.contains(kNixFlagsSwitch)) return argv;
  bool has_input = false;
  bool links = true;
  for (size_t i = 1; i < argv.size(); ++i) {
    const std::string& word = argv[i];
    has_input = has_input || word == "-" || !word.starts_with('-');
    for (const char* mode : {"-c", "-S", "-E", "-M", "-MM", "-r", "-fsyntax-only", "--compile",
                             "-dc", "-dlink", "-ptx", "-cubin", "-fatbin"}) {
      links = links && word != mode;
    }
  }
  if (!has_input) return argv;  // --version and the like.

  const bool nvcc = compile::DriverOf(argv[0]) == compile::Driver::kNvcc;
  AddCompilerFlags(argv, SplitAny(Lookup(env, "NIX_CFLAGS_COMPILE")), nvcc);
  Harden(argv, env, nvcc, links);
  if (!links) return argv;
  AddCompilerFlags(argv, SplitAny(Lookup(env, "NIX_CFLAGS_LINK")), nvcc);
  for (const std::string& flag : SplitAny(Lookup(env, "NIX_LDFLAGS"))) {
    if (!StartsWithAnyOf(flag, {"-L", "-l"})) argv.emplace_back("-Xlinker");
    argv.push_back(flag);
  }
  return argv;
}

}  // namespace kiln::shim
