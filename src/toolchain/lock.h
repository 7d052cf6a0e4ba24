#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace kiln::toolchain {

// One package, fixed by version and content.
struct Pin {
  std::string name;
  std::string version;
  std::string url;  // Of a conda package. Wheels are looked up in the index.
  Strings sha256;   // Of each file that may stand for it.
};

using Pins = std::vector<Pin>;

// Something would have to be resolved or downloaded, which --offline or --locked forbids.
class NotFetched : public InputError {
 public:
  using InputError::InputError;
};

// torchkiln.lock: what each request for a part of a toolchain was resolved to. Thread-safe.
class LockFile {
 public:
  enum class Mode {
    kExtend,   // Resolve and write down what is not in it.
    kLocked,   // --locked
    kOffline,  // --offline
  };

  // The file may be missing. Throws InputError if it is damaged.
  LockFile(fs::path path, Mode mode);

  // What the file has for `request`, else what `resolve` gives. Throws NotFetched if the mode
  // forbids resolving.
  Pins Pinned(const std::string& request, const std::function<Pins()>& resolve);

 private:
  void Load();
  void Save() const;

  const fs::path path_;
  const Mode mode_;
  std::mutex mutex_;
  std::map<std::string, Pins> requests_;
};

}  // namespace kiln::toolchain
