#pragma once

#include <functional>
#include <string>

#include "base/error.h"
#include "toolchain/lock.h"
#include "toolchain/python.h"

namespace kiln::toolchain {

// The index or channel has nothing that satisfies a request.
class Unavailable : public InputError {
 public:
  using InputError::InputError;
};

// Resolves and installs packages under toolchain-1/ in the store, with uv and micromamba. Each
// installation has a folder named after its pins, and counts only once it is complete. One that
// fails is removed; finished downloads are kept, so an interrupted one resumes. Thread-safe.
class Installer {
 public:
  // `base` is where uv is looked for besides PATH.
  Installer(store::Store& store, Environment env, const Python& base, bool offline);

  // The prefixes of all that is completely installed in the store at `root`.
  static std::vector<fs::path> Installed(const fs::path& root);

  // Both throw Unavailable if there is no solution. An empty `index` means uv's default.
  Pins ResolveWheels(const Strings& requirements, const Version& python, const std::string& index,
                     bool with_dependencies) const;
  // With their dependencies, for use beside the packages of `python`: its Torch stands, and is left
  // out of the result, and its other versions are kept where they fit.
  Pins ResolveBeside(const Strings& requirements, const Strings& constraints,
                     const Python& python) const;
  Pins ResolveConda(const Strings& specs, const std::string& channel) const;

  // A virtual environment on `python`. Returns its prefix.
  fs::path InstallWheels(const std::string& label, const Pins& pins, const Python& python,
                         const std::string& index) const;
  // A plain prefix, with bin/ and lib/pythonX.Y/site-packages but no interpreter of its own.
  fs::path InstallIntoPrefix(const std::string& label, const Pins& pins,
                             const Python& python) const;
  // Returns the prefix. `finish` is a shell script run there, with `arguments`, as the last step.
  fs::path InstallConda(const std::string& label, const Pins& pins, std::string_view finish = "",
                        const Strings& arguments = {}) const;

 private:
  fs::path InstallOnce(const std::string& label, const Pins& pins, const Strings& also_keyed,
                       const std::function<void(const fs::path&)>& install) const;
  std::string RunUv(const Strings& arguments, const std::string& input = "") const;
  Strings Micromamba() const;
  fs::path Download(const Pin& pin) const;

  fs::path root_;
  Environment env_;
  fs::path base_prefix_;
  bool offline_;
};

}  // namespace kiln::toolchain
