#pragma once

#include <optional>
#include <string>
#include <vector>

#include "toolchain/arch.h"
#include "toolchain/python.h"
#include "toolchain/version.h"

namespace kiln::toolchain {

// A CUDA toolkit with the usual layout: bin/nvcc, include/, lib64/libcudart.so. Where it was
// installed in another shape (NVIDIA's wheels, conda), `root` is a folder of links in the store.
struct CudaToolkit {
  fs::path root;       // What CUDA_HOME should be.
  fs::path installed;  // Where it was found. The same as `root` unless that is made of links.
  std::string origin;  // "CUDA_HOME", "PATH", ...
  std::vector<fs::path> linked;  // The folders that the links lead into, for a sandbox to show.
  Version version;               // 13.0.88
  CudaArchs supported;           // With the `a` and `f` forms.
  int newest_gcc = 0;            // The highest major versions it accepts; 0 if it does not say.
  int newest_clang = 0;

  fs::path Nvcc() const { return root / "bin/nvcc"; }
  fs::path IncludeDir() const { return root / "include"; }
  fs::path LibraryDir() const { return root / "lib64"; }
  bool Supports(const CudaArch& arch) const;
};

// $CUDA_HOME or $CUDA_PATH if set. Otherwise the closest to Torch's own CUDA version among the nvcc
// on PATH, those in the environment (conda, NVIDIA's wheels) and /usr/local/cuda*. Cached. Throws
// InputError if a variable names a folder without nvcc.
std::optional<CudaToolkit> FindCuda(store::Store& store, const Python& python,
                                    const Environment& env);

// `arch` under the name this toolkit gives it: 10.1 became 11.0 in CUDA 13.
CudaArch InToolkitsTerms(const CudaArch& arch, const CudaToolkit& cuda);
// The same for a list. Throws InputError, which names `origin`, for any that it cannot build.
CudaArchs CheckArchs(const CudaArchs& archs, const CudaToolkit& cuda, std::string_view origin);

}  // namespace kiln::toolchain
