#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "audit/subject.h"
#include "base/environment.h"
#include "toolchain/python.h"

// Works out what glibc's dynamic loader would do, from the files alone.
namespace kiln::audit {

// The process that a file is loaded into.
enum class Host {
  kNone,    // It is a program itself.
  kPython,  // The interpreter, just started.
  kTorch,   // The interpreter after `import torch`.
};

struct MissingLibrary {
  std::string name;
  const NativeFile* needed_by = nullptr;
};

// A process's libraries after one more dlopen.
struct LoadedImage {
  // By every name that finds them again without a search.
  std::map<std::string, const NativeFile*, std::less<>> by_name;
  std::vector<const NativeFile*> global;  // Their symbols are open to all.
  std::vector<const NativeFile*> local;   // The file and all that it needs, breadth first.
  std::vector<MissingLibrary> missing;

  const NativeFile* Find(std::string_view name) const;
  bool Holds(const NativeFile* file) const;
  bool Resolves(const binary::Symbol& reference) const;
};

// For one thread. It keeps the libraries that it opens, and must not outlive its arguments.
class Loader {
 public:
  // A wheel is taken to be installed, in place of any other version of it. `python` may be null.
  Loader(const Subject& subject, const toolchain::Python* python, const Environment& env);

  LoadedImage Load(const NativeFile& file, Host host);
  const LoadedImage& Image(Host host);

  bool HasTorch() const { return !torch_root_.empty(); }
  const fs::path& torch_root() const { return torch_root_; }
  bool IsMember(const NativeFile* file) const { return member_set_.contains(file); }
  // The libraries in NVIDIA's wheels, where nothing searches unless it is told to.
  std::vector<fs::path> NvidiaLibraries() const;
  // Every path outside the subject whose presence or content decided something.
  std::vector<fs::path> Consulted() const;

 private:
  using Parents = std::map<const NativeFile*, const NativeFile*>;

  void HideInstalledVersion();
  const NativeFile* Open(const fs::path& path);
  const NativeFile* OpenIn(const std::string& folder, std::string_view name,
                           const NativeFile& origin, const NativeFile& requester);
  const NativeFile* Search(std::string_view name, const NativeFile& requester,
                           const Parents& parents);
  void Dlopen(const NativeFile& file, LoadedImage& image);
  void ImportTorch(LoadedImage& image);

  const Subject& subject_;
  const toolchain::Python* python_;
  Strings library_path_;
  std::multimap<std::string, std::string, std::less<>> system_cache_;
  fs::path torch_root_;
  const NativeFile* interpreter_ = nullptr;
  std::set<const NativeFile*> member_set_;
  std::map<std::string, const NativeFile*> by_path_;  // Null where there is no library.
  std::vector<fs::path> consulted_;
  std::vector<std::unique_ptr<const NativeFile>> opened_;
  std::map<Host, LoadedImage> images_;
};

}  // namespace kiln::audit
