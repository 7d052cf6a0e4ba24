#include "toolchain/arch.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "toolchain/version.h"

namespace kiln::toolchain {
namespace {

// The names that TORCH_CUDA_ARCH_LIST takes, with the meaning that Torch gives them.
const std::map<std::string, std::string>& NamedArchs() {
  static const std::map<std::string, std::string> names = {
      {"kepler+tesla", "3.7"},     {"kepler", "3.5+PTX"},
      {"maxwell+tegra", "5.3"},    {"maxwell", "5.0;5.2+PTX"},
      {"pascal", "6.0;6.1+PTX"},   {"volta+tegra", "7.2"},
      {"volta", "7.0+PTX"},        {"turing", "7.5+PTX"},
      {"ampere+tegra", "8.7"},     {"ampere", "8.0;8.6+PTX"},
      {"ada", "8.9+PTX"},          {"hopper", "9.0+PTX"},
      {"blackwell+tegra", "11.0"}, {"blackwell", "10.0;10.3;12.0;12.1+PTX"},
  };
  return names;
}

Strings ArchWords(std::string_view list) {
  std::string text(list);
  // Full-width semicolon and comma, and the no-break space of text copied from a web page.
  for (const char* separator : {"\xEF\xBC\x9B", "\xEF\xBC\x8C", "\xC2\xA0"}) {
    text = ReplaceAll(text, separator, ";");
  }
  return SplitAny(ReplaceAll(text, " +", "+"), ";, \t\r\n\"'");
}

bool DropPrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool DropSuffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

[[noreturn]] void ThrowUnknownArch(const std::string& word, std::string_view origin) {
  Strings names;
  for (const auto& [name, archs] : NamedArchs()) names.push_back(name);
  const std::string guess = ClosestMatch(ToLower(word), names);
  std::string hint = "write a list such as '8.0;9.0a;12.0+PTX', 'sm_90' or 'Hopper'";
  if (!guess.empty()) hint = fmt::format("did you mean '{}'?", guess);
  if (word.starts_with("gfx")) hint = "AMD targets need --backend rocm";
  throw InputError(fmt::format("{}: '{}' is not a CUDA architecture", origin, word), hint);
}

}  // namespace

std::string CudaArch::Text() const {
  return fmt::format("{}.{}{}{}", number / 10, number % 10, std::string(suffix ? 1 : 0, suffix),
                     ptx ? "+PTX" : "");
}

std::string CudaArch::Code() const {
  return std::to_string(number) + std::string(suffix ? 1 : 0, suffix);
}

std::optional<CudaArch> ParseCudaArch(std::string_view text) {
  const std::string lower = ToLower(Trim(text));
  std::string_view rest = lower;
  CudaArch arch;
  arch.ptx = DropSuffix(rest, "+ptx");
  if (DropPrefix(rest, "compute_")) {
    arch.ptx = true;
  } else if (!DropPrefix(rest, "sm_")) {
    DropPrefix(rest, "sm");
  }
  if (rest.ends_with('a') || rest.ends_with('f')) {
    arch.suffix = rest.back();
    rest.remove_suffix(1);
    DropSuffix(rest, ".");
  }
  const Version version = Version::Parse(rest).value_or(Version{});
  if (version.parts.size() == 2 && version[0] < 100000 && version[1] < 10) {
    arch.number = version[0] * 10 + version[1];
  } else if (version.parts.size() == 1 && version[0] < 1000) {
    arch.number = version[0] < 20 ? version[0] * 10 : version[0];  // "12" is 12.0, "90" is 9.0.
  }
  if (arch.number < 20) return std::nullopt;
  return arch;
}

CudaArchs ParseCudaArchs(std::string_view list, std::string_view origin) {
  CudaArchs archs;
  for (const std::string& word : ArchWords(list)) {
    const std::string lower = ToLower(word);
    std::string_view name = lower;
    const bool ptx = DropSuffix(name, "+ptx");
    if (const auto named = NamedArchs().find(std::string(name)); named != NamedArchs().end()) {
      for (const CudaArch& arch : ParseCudaArchs(named->second, origin)) archs.push_back(arch);
      archs.back().ptx |= ptx;
    } else if (const std::optional<CudaArch> arch = ParseCudaArch(word)) {
      archs.push_back(*arch);
    } else {
      ThrowUnknownArch(word, origin);
    }
  }
  return Merged(std::move(archs));
}

CudaArchs Merged(CudaArchs archs) {
  std::ranges::sort(archs);
  CudaArchs merged;
  for (const CudaArch& arch : archs) {
    if (!merged.empty() && merged.back().Code() == arch.Code()) merged.pop_back();
    merged.push_back(arch);  // The one with PTX sorts last.
  }
  return merged;
}

Strings ArchTexts(const CudaArchs& archs) {
  Strings texts;
  for (const CudaArch& arch : archs) texts.push_back(arch.Text());
  return texts;
}

Strings GencodeFlags(const CudaArchs& archs) {
  Strings flags;
  for (const CudaArch& arch : archs) {
    for (const char* kind : arch.ptx ? std::vector{"sm", "compute"} : std::vector{"sm"}) {
      flags.emplace_back("-gencode");
      flags.push_back(fmt::format("arch=compute_{0},code={1}_{0}", arch.Code(), kind));
    }
  }
  return flags;
}

Strings ParseRocmArchs(std::string_view list, std::string_view origin) {
  Strings archs = ArchWords(ToLower(list));
  for (const std::string& arch : archs) {
    if (arch.size() > 5 && arch.starts_with("gfx") &&
        arch.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz:+-") == std::string::npos) {
      continue;
    }
    throw InputError(fmt::format("{}: '{}' is not an AMD GPU target", origin, arch),
                     "write a list such as 'gfx90a;gfx942'");
  }
  std::ranges::sort(archs);
  archs.erase(std::unique(archs.begin(), archs.end()), archs.end());
  return archs;
}

}  // namespace kiln::toolchain
