#include "audit/variant_name.h"

#include <fmt/core.h>

#include <map>
#include <regex>

namespace kiln::audit {
namespace {

using toolchain::Version;

// "-2.11" as it is. Without the dot, "211" has a major version of one digit; "130" and "20252" have
// a minor version of one, which ROCm 7.14 alone breaks.
Version VersionInName(std::string text, bool short_major) {
  if (text.starts_with('-')) return Version::Leading(text.substr(1));
  if (text.size() < 2) return {};
  return Version::Leading(text.insert(short_major || text == "714" ? 1 : text.size() - 1, "."));
}

std::string WhyBackendDoesNotFit(const VariantName& name, const toolchain::Torch& torch) {
  if (name.backend.empty() || name.backend == "cpu" || name.backend == "universal") return "";
  const Version xpu = {{torch.xpu[0] / 10000, torch.xpu[0] / 100 % 100}};  // 20250302
  const std::map<std::string, Version> versions = {
      {"cuda", torch.cuda}, {"rocm", torch.hip}, {"xpu", torch.xpu.empty() ? Version() : xpu}};
  const Version here = versions.contains(name.backend) ? versions.at(name.backend) : Version();
  const Version& wanted = name.backend_version;
  if (wanted.empty()) return here.empty() ? "is for " + name.backend : "";
  const bool minor_fits = name.backend == "xpu" ? wanted[1] == here[1] : wanted[1] <= here[1];
  if (wanted[0] == here[0] && minor_fits) return "";
  return fmt::format("is for {} {}", name.backend == "cuda" ? "CUDA" : name.backend, wanted.Text());
}

}  // namespace

VariantName VariantName::Parse(std::string_view name) {
  static const std::regex form(
      R"((torch-stable-abi|torch|tvm-ffi|mlx|sdk)(\d+|-\d+\.\d+)?(?:-(cxx11|cxx98))?)"
      R"((?:-(?!cpython)([a-z]+)(\d+|-\d+\.\d+)?)?(?:-cpython-(\d+\.\d+)-(abi3t?))?)"
      R"((?:-(\w+)-(linux|darwin|windows))?)");
  std::match_results<std::string_view::const_iterator> parts;
  if (name.size() > 255 || !std::regex_match(name.begin(), name.end(), parts, form)) return {};
  const bool stable = parts[1] == "torch-stable-abi";
  const Version version = VersionInName(parts[2], true);
  return {.framework = stable ? "torch" : parts[1].str(),
          .torch = parts[1] == "torch" ? version : Version(),
          .stable_abi = stable ? version : Version(),
          .string_abi = parts[3],
          .backend = parts[4] == "cu" ? "cuda" : parts[4].str(),
          .backend_version = VersionInName(parts[5], false),
          .python = Version::Leading(parts[6].str()),
          .python_abi = parts[7].matched || !parts[9].matched ? parts[7].str() : "abi3",
          .machine = parts[8],
          .system = parts[9]};
}

std::string WhyVariantDoesNotFit(const std::string& text, const toolchain::Python& python) {
  const VariantName name = VariantName::Parse(text);
  if (name.framework.empty()) return "";  // It is loaded by its path.
  if (!name.system.empty() && (name.system != "linux" || name.machine != python.machine)) {
    return fmt::format("is for {} on {}", name.system, name.machine);
  }
  if (name.python > python.version)
    return fmt::format("needs Python {} or newer", name.python.Text());
  if (name.python_abi == "abi3" && python.abi_tag.ends_with('t')) {
    return "is not for free-threaded Python";
  }
  if (!python.torch) return name.framework == "torch" ? "needs Torch" : "";
  const toolchain::Torch& torch = *python.torch;
  if (name.stable_abi > torch.version) {
    return fmt::format("needs Torch {} or newer", name.stable_abi.Text());
  }
  if (!name.torch.empty() && name.torch != torch.version.MajorMinor()) {
    return "is for Torch " + name.torch.Text();
  }
  if (name.string_abi == (torch.cxx11_abi ? "cxx98" : "cxx11")) {
    return "is for the other std::string ABI";
  }
  return WhyBackendDoesNotFit(name, torch);
}

}  // namespace kiln::audit
