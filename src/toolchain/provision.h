#pragma once

#include <string>

#include "toolchain/install.h"
#include "toolchain/toolchain.h"

namespace kiln::toolchain {

// Where toolchains come from, and how strictly.
struct ProvisionPolicy {
  fs::path lock_file;
  bool locked = false;
  bool offline = false;
  bool portable = false;
  // "{compute}" in it stands for "cpu", "cu130", ... Empty: uv's default index.
  std::string torch_index;
  std::string conda_channel;  // Empty: conda-forge.

  LockFile::Mode LockMode() const;
};

// One cell of a matrix. An empty version means the one that is already there.
struct Combination {
  std::string backend;  // Empty: Torch's.
  Version python;
  Version torch;
  Version cuda;

  std::string Label() const;  // "py312-torch211-cu130"
};

// A combination with its choices made, before anything large is downloaded.
struct Resolution {
  Combination combination;  // `torch` and `cuda` are filled in wherever they are known.
  Pins python;              // Each is empty if that part is not installed on demand.
  Pins torch;
  Pins cuda;
  std::string torch_index;
};

// What makes Discover find an installed combination.
struct Provisioned {
  std::string python;
  Environment env;  // CUDA_HOME, CXX and CC, where they are ours.
};

// Toolchains on demand, pinned by the lock file. Thread-safe.
class Provisioner {
 public:
  // `python` is the user's own: see FindPython.
  Provisioner(store::Store& store, const Environment& env, const std::string& python,
              ProvisionPolicy policy);

  // Throws Unavailable, with the reason, for a combination that cannot exist.
  Resolution Resolve(const Combination& combination);
  Provisioned Install(const Resolution& resolution);
  // One package without its dependencies, such as a library of headers. Returns its site-packages.
  fs::path InstallPackage(const std::string& name, const std::string& version);

  // Each of these returns a prefix.
  // Packages from the channel, resolved together.
  fs::path InstallFromChannel(const std::string& label, const Strings& specs);
  // Wheels without their dependencies, for the programs and libraries in them.
  fs::path InstallFromIndex(const std::string& label, const Strings& requirements);
  // What the user's Python lacks of these and their dependencies; "" if it lacks nothing. Its Torch
  // is never among that.
  fs::path InstallBeside(const std::string& label, const Strings& requirements,
                         const Strings& constraints);

  Pins PinConda(const Strings& specs);

 private:
  Pins PinWheels(const Strings& requirements, const Version& python, const std::string& index,
                 bool with_dependencies);
  Version ResolveTorch(Resolution& resolution);
  fs::path InstallCompiler(int newest_accepted);
  void ProvideCompiler(const Resolution& resolution, Provisioned& provisioned);
  void RefuseDrift(const Python& python, const Pins& pins) const;

  store::Store& store_;
  const Environment env_;
  const ProvisionPolicy policy_;
  const Python base_;
  LockFile lock_;
  const Installer installer_;
};

}  // namespace kiln::toolchain
