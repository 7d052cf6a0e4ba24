#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace kiln::toolchain {

// An NVIDIA compute capability to build for.
struct CudaArch {
  int number = 0;    // 90 for 9.0, 121 for 12.1.
  char suffix = 0;   // 'a': this GPU only; 'f': its family; 0: the plain rules.
  bool ptx = false;  // Carry PTX as well as machine code.

  int Major() const { return number / 10; }
  std::string Text() const;  // "9.0a+PTX"
  std::string Code() const;  // "90a", as in sm_90a and compute_90a.
  auto operator<=>(const CudaArch&) const = default;
};

using CudaArchs = std::vector<CudaArch>;

// One entry: `9.0`, `90`, `sm_90a`, `compute_90`, `9.0.a`, `10.0f+PTX`, in any case.
std::optional<CudaArch> ParseCudaArch(std::string_view text);
// A list split by semicolons (full-width too), commas or spaces, which may also hold names such as
// `Hopper`. Sorted and merged. Throws InputError, which names `origin`, such as "--arch".
CudaArchs ParseCudaArchs(std::string_view list, std::string_view origin);
// Sorted, with one entry for each number and suffix, which has PTX if any had.
CudaArchs Merged(CudaArchs archs);
// Whether code built for `archs` launches on a GPU of that capability.
bool RunsOn(const CudaArchs& archs, int gpu);
Strings ArchTexts(const CudaArchs& archs);
// As separate arguments: "-gencode", "arch=compute_90,code=sm_90", ...
Strings GencodeFlags(const CudaArchs& archs);

// AMD targets such as `gfx90a` or `gfx90a:xnack-`, split alike. Sorted, without repeats.
Strings ParseRocmArchs(std::string_view list, std::string_view origin);
bool NamesAmdGpu(const std::string& word);  // "gfx942" or "MI300X"

}  // namespace kiln::toolchain
