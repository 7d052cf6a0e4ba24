#include "audit/libraries.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <initializer_list>

#include "base/text.h"

namespace kiln::audit {
namespace {

using Prefixes = std::initializer_list<std::string_view>;

bool StartsWithAny(std::string_view text, Prefixes prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

bool IsOneOf(std::string_view text, Prefixes names) { return std::ranges::count(names, text) != 0; }

bool IsSystemLibrary(std::string_view name) {
  return StartsWithAny(name, {"ld-linux", "ld64.so"}) ||
         IsOneOf(
             name,
             {"libc.so.6",       "libm.so.6",        "libmvec.so.1",        "libdl.so.2",
              "librt.so.1",      "libpthread.so.0",  "libutil.so.1",        "libanl.so.1",
              "libnsl.so.1",     "libresolv.so.2",   "libstdc++.so.6",      "libgcc_s.so.1",
              "libatomic.so.1",  "libz.so.1",        "libexpat.so.1",       "libGL.so.1",
              "libICE.so.6",     "libSM.so.6",       "libX11.so.6",         "libXext.so.6",
              "libXrender.so.1", "libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0"});
}

}  // namespace

std::string OriginalLibraryName(std::string_view name) {
  constexpr std::size_t kHashSize = 8;
  std::string original(name.substr(name.rfind('/') + 1));
  for (std::size_t at = 0; (at = original.find_first_of("-.", at)) != std::string::npos;) {
    const std::size_t end = original.find_first_not_of("0123456789abcdef", at + 1);
    if (end == at + 1 + kHashSize && (original[end] == '.' || original[end] == '-')) {
      original.erase(at, kHashSize + 1);
    } else {
      ++at;
    }
  }
  return original;
}

std::string LibraryStem(std::string_view name) {
  const std::string original = OriginalLibraryName(name);
  return original.substr(0, original.find('.'));
}

LibraryKind KindOfLibrary(std::string_view name) {
  if (IsSystemLibrary(name)) return LibraryKind::kSystem;
  const std::string stem = LibraryStem(name);
  if (stem == "libpython3") return LibraryKind::kPython;
  if (IsOneOf(stem, {"libc10", "libc10_cuda", "libc10_hip", "libc10_xpu", "libtorch",
                     "libtorch_cpu", "libtorch_cuda", "libtorch_cuda_linalg", "libtorch_hip",
                     "libtorch_xpu", "libtorch_python", "libtorch_global_deps", "libtorch_nvshmem",
                     "libcaffe2_nvrtc", "libshm"})) {
    return LibraryKind::kTorch;
  }
  if (IsOneOf(stem, {"libcuda", "libnvcuvid", "libnvoptix"}) || stem.starts_with("libnvidia-")) {
    return LibraryKind::kDriver;
  }
  if (StartsWithAny(stem, {"libcudart", "libcublas", "libcudnn", "libcufft", "libcufile",
                           "libcupti", "libcurand", "libcusolver", "libcusparse", "libcutensor",
                           "libnccl", "libnpp", "libnvJitLink", "libnvjpeg", "libnvrtc",
                           "libnvshmem", "libnvToolsExt", "libnvblas", "libnvfatbin"})) {
    return LibraryKind::kCuda;
  }
  if (StartsWithAny(stem, {"libamdhip", "libamd_comgr", "libhsa-runtime", "libhipblas", "libhipfft",
                           "libhiprand", "libhiprtc", "libhipsolver", "libhipsparse", "libMIOpen",
                           "librccl", "librocblas", "librocfft", "librocm", "librocrand",
                           "librocsolver", "librocsparse", "libroctx"})) {
    return LibraryKind::kRocm;
  }
  return LibraryKind::kOther;
}

std::string_view MangledScope(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return {};
  // Past "vtable for", "guard variable for", "nested", "const" and the like.
  const std::size_t start =
      symbol.find_first_not_of("TVIHWGZNKRO", symbol.starts_with("_ZTS") ? 4 : 2);
  if (start == std::string_view::npos) return {};
  std::size_t end = start;
  do {
    std::size_t length = 0;
    const char* name =
        std::from_chars(symbol.data() + end, symbol.data() + symbol.size(), length).ptr;
    const std::size_t at = name - symbol.data();
    if (length == 0 || length > symbol.size() - at) break;
    end = at + length;
  } while (Contains(symbol.substr(0, start), "N"));  // What follows a plain name is a parameter.
  return symbol.substr(start, end - start);
}

bool IsTorchSymbol(std::string_view symbol) {
  return StartsWithAny(MangledScope(symbol), {"3c10", "4c10d", "2at", "5torch", "6caffe2"}) ||
         StartsWithAny(symbol, {"aoti_torch_", "torch_", "THP", "_Z16THPVariable"}) ||
         (symbol.starts_with("_ZN8pybind11") && Contains(symbol, "N2at6Tensor"));
}

bool IsPythonSymbol(std::string_view symbol) { return StartsWithAny(symbol, {"Py", "_Py"}); }

bool IsDriverSymbol(std::string_view symbol) {
  return StartsWithAny(symbol, {"nvml", "cuvid"}) ||
         (symbol.starts_with("cu") && symbol.size() > 2 &&
          std::isupper(static_cast<unsigned char>(symbol[2])) != 0);
}

}  // namespace kiln::audit
