#include "shim/retarget.h"

#include <algorithm>

namespace kiln::shim {
namespace {

using toolchain::CudaArch;
using toolchain::CudaArchs;

bool IsAnyOf(const std::string& word, const Strings& words) {
  return std::ranges::find(words, word) != words.end();
}

// What the target options of a call say, and the call without them.
struct NamedTargets {
  Strings rest;
  CudaArchs archs;
  bool open_ended = false;  // -arch=all, -arch=native
  bool lto = false;         // code=lto_90
  bool single = false;

  // Virtual architectures count only where they are the code to emit.
  void AddCodes(std::string_view codes) {
    for (std::string code : SplitAny(codes, "[]\"\\, ")) {
      if (code.starts_with("lto_")) {
        lto = true;
        code.replace(0, 3, "sm");
      }
      std::optional<CudaArch> arch = toolchain::ParseCudaArch(code);
      open_ended = open_ended || !arch;
      if (!arch) continue;
      arch->ptx = code.starts_with("compute_");
      archs.push_back(*arch);
    }
  }
};

NamedTargets ReadTargets(const Strings& argv) {
  const Strings gencode = {"-gencode", "--generate-code"};
  const Strings plain = {"-arch", "--gpu-architecture", "-code", "--gpu-code"};
  const Strings forwarding = {"-Xcompiler", "--compiler-options", "-Xptxas",  "--ptxas-options",
                              "-Xnvlink",   "--nvlink-options",   "-Xlinker", "--linker-options"};
  const Strings single = {"-ptx",      "--ptx",      "-cubin", "--cubin",
                          "-optix-ir", "--optix-ir", "-ltoir", "--ltoir"};
  NamedTargets targets;
  for (std::size_t at = 0; at < argv.size(); ++at) {
    const std::size_t equals = argv[at].find('=');
    const std::string option = argv[at].substr(0, equals);
    const bool value_follows = equals == std::string::npos && at + 1 < argv.size();
    if (!IsAnyOf(option, gencode) && !IsAnyOf(option, plain)) {
      targets.single = targets.single || IsAnyOf(option, single);
      targets.rest.push_back(argv[at]);
      if (value_follows && IsAnyOf(option, forwarding)) targets.rest.push_back(argv[++at]);
      continue;
    }
    const std::string value = value_follows ? argv[++at] : argv[at].substr(equals + 1);
    const std::size_t code = value.find("code=");
    targets.AddCodes(code == std::string::npos ? value : value.substr(code + 5));
  }
  targets.archs = toolchain::Merged(std::move(targets.archs));
  return targets;
}

}  // namespace

Retargeted Retarget(const Strings& argv, const CudaArchs& wanted) {
  NamedTargets targets = ReadTargets(argv);
  CudaArchs built = targets.archs;
  std::erase_if(built, [](const CudaArch& arch) { return arch.suffix == 0; });
  const bool all_required = !built.empty() && built.size() == targets.archs.size();
  Retargeted unchanged{argv, targets.archs, targets.archs};
  if (wanted.empty() || targets.single || all_required) return unchanged;

  const CudaArchs required = built;
  for (const CudaArch& arch : wanted) {
    const bool stood_in_for =
        std::ranges::count(required, arch.number, &CudaArch::number) != 0 &&
        std::ranges::count(targets.archs, arch.number, &CudaArch::number) == 1;
    if (!stood_in_for) built.push_back(arch);
  }
  built = toolchain::Merged(std::move(built));
  if (built == targets.archs && !targets.open_ended) return unchanged;
  for (const std::string& flag : toolchain::GencodeFlags(built)) {
    targets.rest.push_back(targets.lto ? ReplaceAll(flag, "code=sm_", "code=lto_") : flag);
  }
  return {std::move(targets.rest), targets.archs, built};
}

}  // namespace kiln::shim
