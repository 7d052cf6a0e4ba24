#include "compile/text/zones.h"

#include <algorithm>

namespace kiln::compile {
namespace {

using prune::Zone;

// The headers of a library, by how their paths start under the folder that holds `witness`.
struct KnownLibrary {
  std::string_view witness;
  Zone zone;
  std::string_view headers;  // Empty: all.
};

// nvcc's own headers, crt/ and the runtime API, are not here: its stages refer to them unasked.
constexpr KnownLibrary kKnownLibraries[] = {
    {"c10/macros/Macros.h", Zone::kLibrary, "ATen/ c10/ caffe2/ torch/ pybind11/ fmt/"},
    {"torch/all.h", Zone::kLibrary, "torch/"},
    {"pybind11/pybind11.h", Zone::kLibrary, "pybind11/"},
    {"thrust/version.h", Zone::kLibrary, "thrust/ cub/ cuda/ nv/"},
    {"cuda_runtime.h", Zone::kLibrary,
     "cublas cusparse cusolver cudnn cufft cuComplex.h cuda.h cuda_fp cuda_bf16."},
    {"cutlass/cutlass.h", Zone::kLibrary, "cutlass/ cute/"},
    {"rocprim/rocprim.hpp", Zone::kLibrary, "rocprim/ hipcub/"},
    {"hip/hip_runtime.h", Zone::kLibrary, "hipblas hipfft hipsolver hipsparse rocblas"},
    // Clang's GPU code calls into these unasked, as for a complex product.
    {"__clang_hip_runtime_wrapper.h", Zone::kKept, "__clang_ cuda_wrappers/"},
    {"bits/stl_vector.h", Zone::kStandard, ""},
    {"immintrin.h", Zone::kStandard, ""},
    {"arm_neon.h", Zone::kStandard, "arm_"},
};

bool IsInstalled(const PathMap& map, const std::string& folder) {
  const Root* root = map.RootOf(folder);
  if (root == nullptr) return folder.starts_with('/');
  const auto is_environment = [](const Root& candidate) {
    return Argument{candidate.name}.StartsWith({"packages", "venv", "cuda"});
  };
  // An environment may well lie inside the project's folder.
  bool installed = true;
  for (const Root& outer : map.roots()) {
    if (!IsWithin(folder, outer.path)) continue;
    if (is_environment(outer)) installed = true;
    if (Argument{outer.name}.StartsWith({"source", "build"})) installed = false;
  }
  return installed;
}

}  // namespace

prune::ZoneOfFile Zones(const PathMap& map, const Strings& search_folders) {
  std::vector<std::pair<std::string, Zone>> prefixes;
  for (const std::string& folder : search_folders) {
    if (!IsInstalled(map, folder)) continue;
    std::string name = map.Map(folder);
    if (!name.ends_with('/')) name += '/';
    for (const KnownLibrary& library : kKnownLibraries) {
      std::error_code error;
      if (!fs::exists(fs::path(folder) / library.witness, error)) continue;
      for (const std::string& header : Split(library.headers, ' ')) {
        prefixes.emplace_back(name.substr(1) + header, library.zone);
      }
    }
  }
  return [prefixes](std::string_view file) {
    if (file.starts_with('/')) file.remove_prefix(1);
    const auto found = std::ranges::find_if(
        prefixes, [&](const auto& prefix) { return file.starts_with(prefix.first); });
    return found == prefixes.end() ? Zone::kKept : found->second;
  };
}

prune::ZoneOfFile WithOwnHeaders(prune::ZoneOfFile zones, const fs::path& source) {
  return [zones = std::move(zones), name = source.filename()](std::string_view file) {
    const fs::path path = fs::path("/") / file;
    const std::string kiln(PathMap::kPrefix);
    const bool is_own =
        path.native().starts_with(kiln + "source") || path.native().starts_with(kiln + "build");
    const bool is_source =
        path.filename() == name ||
        Argument{path.extension()}.Is({".c", ".cc", ".cpp", ".cxx", ".cu", ".hip"});
    return is_own && !is_source ? Zone::kLibrary : zones(file);
  };
}

}  // namespace kiln::compile
