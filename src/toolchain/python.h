#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"
#include "store/store.h"
#include "toolchain/arch.h"
#include "toolchain/version.h"

namespace kiln::toolchain {

// An installed Torch, as its files describe it. It is never imported.
struct Torch {
  std::string full_version;  // "2.11.0+cu130"
  Version version;           // 2.11.0
  fs::path root;             // .../site-packages/torch
  bool cxx11_abi = true;     // Read from libc10.
  Version cuda;              // Empty unless it was built with that backend.
  Version hip;
  Version xpu;
  CudaArchs cuda_archs;  // What it was built for.
  Strings rocm_archs;

  fs::path LibraryDir() const { return root / "lib"; }
  std::vector<fs::path> IncludeDirs() const {
    return {root / "include", root / "include/torch/csrc/api/include"};
  }
};

struct Python {
  fs::path executable;  // Absolute, links not resolved, so it keeps its virtual environment.
  Version version;      // 3.11.7
  fs::path prefix;      // sys.prefix
  fs::path base_prefix;
  fs::path site_packages;          // Where native packages are installed.
  std::vector<fs::path> sys_path;  // Without the current folder.
  fs::path include_dir;            // Where Python.h belongs; it may not be installed.
  fs::path library_dir;            // Where libpython belongs.
  std::string extension_suffix;    // ".cpython-311-x86_64-linux-gnu.so"
  std::string python_tag;          // "cp311"
  std::string abi_tag;             // "cp311", "cp313t"
  std::string platform_tag;        // "linux_x86_64"
  std::string machine;             // "x86_64"
  Version glibc;                   // Empty with another C library.
  Strings distributions;           // Names of the .dist-info and .egg-info on sys.path, sorted.
  std::optional<Torch> torch;
  // Changes when the interpreter, Torch or any installed distribution is replaced. It holds for
  // this place on this machine only.
  Digest stamp;

  // Throws InputError, with the fix, if there is none.
  const Torch& RequireTorch() const;
};

// Probes `requested` (an interpreter, a name on PATH or an environment's folder), or else the
// active environment: $VIRTUAL_ENV, $CONDA_PREFIX, python3 on PATH. Cached; a hit starts no
// process. Throws InputError.
Python FindPython(store::Store& store, const std::string& requested, const Environment& env);

// "3.12" or the free-threaded "3.13t", which --python takes as well as a path.
bool IsPythonVersion(std::string_view text);

}  // namespace kiln::toolchain
