#include "audit/gpu_code.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace kiln::audit {

bool RunsOn(const binary::FatbinEntry& entry, int gpu) {
  using Kind = binary::FatbinEntry::Kind;
  if (entry.kind != Kind::kCubin && entry.kind != Kind::kPtx) return false;
  if (entry.suffix == 'a') return entry.arch == gpu;
  const bool same_major = entry.arch / 10 == gpu / 10;
  return entry.arch <= gpu && (same_major || (entry.kind == Kind::kPtx && entry.suffix == 0));
}

toolchain::Version DriverForPtx(const binary::FatbinEntry& entry) {
  // PTX 7.0 came with CUDA 11.0, and so on; CUDA 12.6 brought no new one.
  return {{entry.major + 4, entry.minor + (entry.major == 8 && entry.minor >= 6 ? 1 : 0)}};
}

bool RunsOnAmd(std::string_view code, std::string_view gpu) {
  // From LLVM's "AMDGPU Generic Processors".
  static const std::map<std::string, std::string_view> generic = {
      {"gfx9-generic", "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c"},
      {"gfx9-4-generic", "gfx942 gfx950"},
      {"gfx10-1-generic", "gfx1010 gfx1011 gfx1012 gfx1013"},
      {"gfx10-3-generic", "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036"},
      {"gfx11-generic", "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153"},
      {"gfx12-generic", "gfx1200 gfx1201"},
  };
  const Strings built = Split(code, ':'), actual = Split(gpu, ':');
  const bool processor_fits = built[0] == actual[0] || built[0] == "amdgcnspirv" ||
                              (generic.contains(built[0]) &&
                               std::ranges::count(SplitAny(generic.at(built[0])), actual[0]) != 0);
  // A feature that either side leaves out matches both of its settings.
  return processor_fits && std::none_of(built.begin() + 1, built.end(), [&](std::string feature) {
           if (!feature.empty()) feature.back() = feature.back() == '+' ? '-' : '+';
           return std::ranges::count(actual, feature) != 0;
         });
}

}  // namespace kiln::audit
