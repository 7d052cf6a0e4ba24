#pragma once

#include <optional>
#include <string>

#include "base/environment.h"
#include "base/files.h"
#include "store/store.h"

namespace kiln::toolchain {

// The stages of nvcc that turn preprocessed text into GPU code. They need neither headers nor a
// host compiler.
struct DeviceCompiler {
  fs::path home;

  fs::path Cicc() const { return home / "nvvm/bin/cicc"; }
  fs::path Libdevice() const { return home / "nvvm/libdevice"; }
  fs::path Ptxas() const { return home / "bin/ptxas"; }
  fs::path Fatbinary() const { return home / "bin/fatbinary"; }
};

// That of exactly this version, such as "13.0.88". Looks in $CUDA_HOME or $CUDA_PATH if one is set,
// else on PATH, in the Python environment and in /usr/local; and then in the store. Runs no Python.
std::optional<DeviceCompiler> FindDeviceCompiler(const std::string& version,
                                                 const Environment& env);

// Into the store, from conda-forge if `channel` is empty. Throws Error.
DeviceCompiler InstallDeviceCompiler(store::Store& store, const std::string& version,
                                     const Environment& env, const std::string& channel);

}  // namespace kiln::toolchain
