#include "shim/retarget.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "compile/command/arguments.h"

namespace kiln::shim {
namespace {

using toolchain::CudaArch;
using toolchain::CudaArchs;

// What the target options of a call say, and the call without them.
struct NamedTargets {
  Strings rest;
  CudaArchs archs;
  bool open_ended = false;  // -arch=all, -arch=native
  bool lto = false;         // code=lto_90
  bool single = false;

  // The features are those of `source`: arch=compute_100f,code=sm_100 has the family's.
  void AddCodes(std::string_view source, std::string_view codes) {
    const char suffix = toolchain::ParseCudaArch(source).value_or(CudaArch()).suffix;
    for (std::string code : SplitAny(codes, "[]\"\\, ")) {
      if (code.starts_with("lto_")) {
        lto = true;
        code.replace(0, 3, "sm");
      }
      std::optional<CudaArch> arch = toolchain::ParseCudaArch(code);
      open_ended = open_ended || !arch;
      if (!arch) continue;
      arch->ptx = code.starts_with("compute_");
      if (arch->suffix == 0) arch->suffix = suffix;
      archs.push_back(*arch);
    }
  }

  void AddGencode(const std::string& value) {
    const auto after = [&](std::string_view key) {
      const std::size_t at = value.find(key);
      return at == std::string::npos ? "" : value.substr(at + key.size());
    };
    const std::string codes = after("code=");
    AddCodes(Split(after("arch="), ',')[0], codes.substr(0, codes.find("arch=")));
  }
};

NamedTargets ReadTargets(const Strings& argv) {
  NamedTargets targets;
  std::string arch;
  std::string codes;
  for (std::size_t at = 0; at < argv.size();) {
    const std::size_t first = at;
    const compile::Argument argument =
        compile::NextArgument(compile::Driver::kNvcc, argv, at).value_or(compile::Argument());
    if (argument.Is({"-gencode"})) {
      targets.AddGencode(argument.value);
    } else if (argument.Is({"-arch"})) {
      arch = argument.value;
    } else if (argument.Is({"-code"})) {
      codes += argument.value + ",";
    } else {
      targets.single = targets.single || argument.Is({"-ptx", "-cubin", "-optix-ir", "-ltoir"});
      for (std::size_t word = first; word < at; ++word) targets.rest.push_back(argv[word]);
    }
  }
  targets.AddCodes(arch, codes.empty() ? arch : codes);
  targets.archs = toolchain::Merged(std::move(targets.archs));
  return targets;
}

// The one whose machine code that GPU would load; null if there is none.
const CudaArch* ServerOf(const CudaArchs& named, int gpu) {
  const CudaArch* best = nullptr;
  for (const CudaArch& arch : named) {
    if (toolchain::RunsOn({{arch.number, arch.suffix}}, gpu)) best = &arch;
  }
  return best;
}

// Whether each named target is there for a wanted one.
bool FollowsList(const CudaArchs& named, const CudaArchs& wanted) {
  return std::ranges::all_of(named, [&](const CudaArch& arch) {
    return std::ranges::any_of(wanted, [&](const CudaArch& gpu) {
      const CudaArch* server = ServerOf(named, gpu.number);
      return server != nullptr && server->number == arch.number;
    });
  });
}

// The wanted targets that the call has not left out on purpose. Those that it chose keep its PTX,
// by which it may reach the others.
CudaArchs TargetsToServe(const CudaArchs& named, const CudaArchs& wanted) {
  if (named.empty()) return wanted;
  CudaArchs served;
  if (FollowsList(named, wanted)) {
    for (const CudaArch& gpu : wanted) {
      const CudaArch* server = ServerOf(named, gpu.number);
      const bool stands_in = server != nullptr && server->number != gpu.number;
      // With 8.0 and 8.9 wanted, a call for 8.0 has passed over 8.9.
      if (server == nullptr ||
          (stands_in && std::ranges::count(wanted, server->number, &CudaArch::number) != 0)) {
        continue;
      }
      served.push_back({gpu.number, gpu.suffix, gpu.ptx || server->ptx});
    }
    return served.size() == wanted.size() ? wanted : served;
  }
  std::ranges::copy_if(wanted, std::back_inserter(served),
                       [&](const CudaArch& gpu) { return gpu.number >= named.front().number; });
  return served.empty() ? wanted : served;
}

}  // namespace

RetargetMode ParseRetargetMode(std::string_view text) {
  if (text.empty() || text == "auto") return RetargetMode::kAuto;
  if (text == "all") return RetargetMode::kAll;
  if (text == "off") return RetargetMode::kOff;
  throw InputError(fmt::format("--retarget cannot be '{}'", text), "choose auto, all or off");
}

Retargeted Retarget(const Strings& argv, const CudaArchs& wanted, RetargetMode mode) {
  NamedTargets targets = ReadTargets(argv);
  const CudaArchs& named = targets.archs;
  CudaArchs built = named;
  std::erase_if(built, [](const CudaArch& arch) { return arch.suffix == 0; });
  const bool all_required = !built.empty() && built.size() == named.size();
  Retargeted unchanged{argv, named, named};
  if (wanted.empty() || mode == RetargetMode::kOff || targets.single || all_required) {
    return unchanged;
  }

  const bool whole_list = mode == RetargetMode::kAll || targets.open_ended;
  for (const CudaArch& arch : whole_list ? wanted : TargetsToServe(named, wanted)) {
    const CudaArch* server = ServerOf(named, arch.number);
    const bool stood_in_for = server != nullptr && server->suffix != 0 &&
                              std::ranges::count(named, server->number, &CudaArch::number) == 1;
    if (!stood_in_for) built.push_back(arch);
  }
  built = toolchain::Merged(std::move(built));
  if (built == named && !targets.open_ended) return unchanged;
  for (const std::string& flag : toolchain::GencodeFlags(built)) {
    targets.rest.push_back(targets.lto ? ReplaceAll(flag, "code=sm_", "code=lto_") : flag);
  }
  return {std::move(targets.rest), named, built};
}

}  // namespace kiln::shim
