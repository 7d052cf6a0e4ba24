#include "shim/nix_flags.h"

#include <algorithm>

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
  if (!links) return argv;
  AddCompilerFlags(argv, SplitAny(Lookup(env, "NIX_CFLAGS_LINK")), nvcc);
  for (const std::string& flag : SplitAny(Lookup(env, "NIX_LDFLAGS"))) {
    if (!StartsWithAnyOf(flag, {"-L", "-l"})) argv.emplace_back("-Xlinker");
    argv.push_back(flag);
  }
  return argv;
}

}  // namespace kiln::shim
