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

// The architecture of a GPU that is named as it is sold, in lower case. Other words are unchanged.
std::string ArchOfProduct(const std::string& word) {
  static const std::map<std::string, std::string> products = {
      {"6.0", "p100"},
      {"7.0", "v100"},
      {"7.5", "t4 rtx2060 rtx2070 rtx2080"},
      {"8.0", "a30 a100 a800"},
      {"8.6", "a2 a10 a10g a16 a40 a4000 a5000 a6000 rtx3050 rtx3060 rtx3070 rtx3080 rtx3090"},
      {"8.9", "l4 l20 l40 l40s rtx4050 rtx4060 rtx4070 rtx4080 rtx4090"},
      {"9.0", "h20 h100 h200 h800 gh200"},
      {"10.0", "b100 b200 gb200"},
      {"10.3", "b300 gb300"},
      {"12.0", "rtx5050 rtx5060 rtx5070 rtx5080 rtx5090"},
      {"12.1", "gb10"},
      {"gfx908", "mi100"},
      {"gfx90a", "mi210 mi250 mi250x"},
      {"gfx942", "mi300a mi300x mi325x"},
      {"gfx950", "mi350x mi355x"},
  };
  for (const auto& [arch, names] : products) {
    if (std::ranges::count(Split(names, ' '), word) != 0) return arch;
  }
  return word;
}

// What nvidia-smi, rocm-smi and clouds put around a product's name, and that leaves its
// architecture as it is: "NVIDIA A100-SXM4-80GB".
bool DescribesProduct(const std::string& word) {
  static const Strings words =
      Split("nvidia geforce tesla amd instinct pcie nvl oam ti super laptop gpu", ' ');
  return std::ranges::count(words, word) != 0 || word.starts_with("sxm") ||
         word.starts_with("hbm") || (word.ends_with("gb") && word[0] >= '1' && word[0] <= '9');
}

// One item of a list, without such words if it names a product.
std::string BareProducts(const std::string& item) {
  Strings words =
      SplitAny(ReplaceAll(ReplaceAll(ToLower(item), "rtx a", "a"), "rtx ", "rtx"), " -");
  const auto is_product = [](const std::string& word) {
    return ArchOfProduct(Split(word, '+')[0]) != Split(word, '+')[0];
  };
  std::erase_if(words, DescribesProduct);
  if (!words.empty() && std::ranges::all_of(words, is_product)) return Join(words, " ");
  return ReplaceAll(ReplaceAll(item, "RTX ", "RTX"), "rtx ", "rtx");
}

Strings ArchWords(std::string_view list) {
  std::string text(list);
  // Full-width semicolon and comma, and the no-break space of text copied from a web page.
  for (const char* separator : {"\xEF\xBC\x9B", "\xEF\xBC\x8C", "\xC2\xA0"}) {
    text = ReplaceAll(text, separator, ";");
  }
  Strings items = SplitAny(ReplaceAll(text, " +", "+"), ";,\t\r\n\"'");
  std::ranges::transform(items, items.begin(), BareProducts);
  return SplitAny(Join(items, " "), " ");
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
  std::string hint = "write a list such as '8.0;9.0a;12.0+PTX', 'sm_90', 'Hopper' or 'H100'";
  if (!guess.empty()) hint = fmt::format("did you mean '{}'?", guess);
  if (NamesAmdGpu(word)) hint = "AMD targets need --backend rocm";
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
    } else if (std::optional<CudaArch> sold = ParseCudaArch(ArchOfProduct(std::string(name)))) {
      sold->ptx |= ptx;
      archs.push_back(*sold);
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

bool RunsOn(const CudaArchs& archs, int gpu) {
  return std::ranges::any_of(archs, [&](const CudaArch& arch) {
    if (arch.suffix == 'a') return arch.number == gpu;
    return arch.number <= gpu && (arch.Major() == gpu / 10 || (arch.ptx && arch.suffix == 0));
  });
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

bool NamesAmdGpu(const std::string& word) {
  return ArchOfProduct(ToLower(word)).starts_with("gfx");
}

Strings ParseRocmArchs(std::string_view list, std::string_view origin) {
  Strings archs = ArchWords(ToLower(list));
  for (std::string& arch : archs) {
    if (NamesAmdGpu(arch)) arch = ArchOfProduct(arch);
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
