#include "audit/loader.h"

#include <fmt/core.h>

#include <algorithm>

#include "audit/distributions.h"
#include "base/error.h"
#include "toolchain/probe.h"

namespace kiln::audit {
namespace {

constexpr const char* kSystemCachePath = "/etc/ld.so.cache";

// What ldconfig writes: a 48-byte header with the count at 20, then entries of 24 bytes with the
// offsets of a name and a path at 4 and 8. Old systems put an earlier format in front.
std::multimap<std::string, std::string, std::less<>> ReadSystemCache() {
  std::multimap<std::string, std::string, std::less<>> paths;
  const std::string bytes = TryReadFile(kSystemCachePath).value_or("");
  const std::size_t start = bytes.find("glibc-ld.so.cache1.1");
  if (start == std::string::npos) return paths;
  try {
    const binary::Reader cache(std::string_view(bytes).substr(start), kSystemCachePath);
    for (std::uint64_t index = 0, count = cache.At(20).U32(); index < count; ++index) {
      binary::Reader entry = cache.At(48 + 24 * index + 4);
      const std::string_view name = cache.StringAt(entry.U32());
      paths.emplace(name, cache.StringAt(entry.U32()));
    }
  } catch (const binary::FormatError&) {
    paths.clear();  // The loader ignores a damaged cache too.
  }
  return paths;
}

Strings DefaultFolders(const NativeFile& file) {
  const std::string triple = file.elf->MachineName() + "-linux-gnu";
  return {"/lib/" + triple, "/usr/lib/" + triple, "/lib64", "/usr/lib64", "/lib", "/usr/lib"};
}

bool HasOnlyRpath(const NativeFile& file) { return file.dynamic->rpath && !file.dynamic->runpath; }

bool IsPreloadedByTorch(std::string_view name) {
  static const Strings stems = SplitAny(
      "libcublasLt libcublas libcudnn libnvrtc libnvrtc-builtins libcudart libcupti libcufft "
      "libcurand libnvJitLink libcusparse libcusparseLt libcusolver libnccl libnvshmem_host "
      "libcufile libnvToolsExt");
  return std::ranges::count(stems, name.substr(0, name.find(".so."))) != 0;
}

void MakeGlobal(LoadedImage& image) {
  for (const NativeFile* file : image.local) {
    if (std::ranges::count(image.global, file) == 0) image.global.push_back(file);
  }
}

}  // namespace

const NativeFile* LoadedImage::Find(std::string_view name) const {
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

bool LoadedImage::Holds(const NativeFile* file) const { return Find(file->path.native()) == file; }

bool LoadedImage::Resolves(const binary::Symbol& reference) const {
  const auto defines = [&](const NativeFile* file) {
    return file->dynamic->FindDefinition(reference.name, reference.version).has_value();
  };
  return std::ranges::any_of(global, defines) || std::ranges::any_of(local, defines);
}

Loader::Loader(const Subject& subject, const toolchain::Python* python, const Environment& env)
    : subject_(subject),
      python_(python),
      library_path_(SplitAny(Lookup(env, "LD_LIBRARY_PATH"), ":;")),
      system_cache_(ReadSystemCache()),
      consulted_{kSystemCachePath} {
  if (subject.IsTorch()) {
    torch_root_ = subject.root / "torch";
  } else if (python != nullptr && python->torch) {
    torch_root_ = python->torch->root;
  }
  if (python != nullptr && subject.wheel) HideInstalledVersion();
  for (const auto& file : subject.files) {
    if (!file->IsLinkedElf()) continue;
    member_set_.insert(file.get());
    by_path_[file->path] = file.get();
    if (!subject.wheel) by_path_[toolchain::Resolved(file->path)] = file.get();
  }
  if (python != nullptr) interpreter_ = Open(toolchain::Resolved(python->executable));
}

void Loader::HideInstalledVersion() {
  const std::string name = package::NormalizeName(subject_.wheel->name().distribution);
  for (const Distribution& distribution : FindDistributions(subject_.root)) {
    if (distribution.name != name) continue;
    for (const package::RecordRow& row : distribution.Record()) {
      if (Contains(row.path, ".so")) by_path_[Absolute(row.path, subject_.root)] = nullptr;
    }
  }
}

const NativeFile* Loader::Open(const fs::path& path) {
  // A wheel's folders do not exist yet, so ".." in its paths can only be followed by name.
  const fs::path plain = Absolute(path);
  if (const auto known = by_path_.find(plain); known != by_path_.end()) return known->second;
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error && subject_.wheel) real = fs::canonical(plain, error);
  const NativeFile* file = nullptr;
  if (const auto known = by_path_.find(real); !error && known != by_path_.end()) {
    file = known->second;
  } else if (!error) {
    try {
      const fs::path place = toolchain::Present(plain) ? plain : real;
      opened_.push_back(std::make_unique<NativeFile>(place, place, MappedFile(real)));
      if (opened_.back()->IsLinkedElf()) file = opened_.back().get();
    } catch (const Error&) {
      // What cannot be read cannot be loaded, and shows as missing.
    }
    by_path_[real] = file;
  }
  if (!IsMember(file)) consulted_.push_back(plain);
  return by_path_[plain] = file;
}

const NativeFile* Loader::OpenIn(const std::string& folder, std::string_view name,
                                 const NativeFile& origin, const NativeFile& requester) {
  const std::string path = origin.WithOrigin((fs::path(folder) / name).native());
  // A relative path depends on where the user happens to be, so it finds nothing reliably.
  const NativeFile* file = path.starts_with('/') ? Open(path) : nullptr;
  const bool fits = file != nullptr && file->elf->machine() == requester.elf->machine() &&
                    file->elf->is_64_bit() == requester.elf->is_64_bit();
  return fits ? file : nullptr;
}

const NativeFile* Loader::Search(std::string_view name, const NativeFile& requester,
                                 const Parents& parents) {
  if (Contains(name, "/")) return OpenIn("", name, requester, requester);
  const NativeFile* found = nullptr;
  const auto look = [&](const Strings& folders, const NativeFile& origin) {
    for (const std::string& folder : folders) {
      if (found == nullptr) found = OpenIn(folder, name, origin, requester);
    }
  };
  // An RPATH also serves all that is loaded on its file's behalf; a RUNPATH turns that off.
  for (const NativeFile* at = &requester; at != nullptr && !requester.dynamic->runpath;
       at = parents.contains(at) ? parents.at(at) : nullptr) {
    if (HasOnlyRpath(*at)) look(at->SearchPath(), *at);
  }
  look(library_path_, requester);
  if (requester.dynamic->runpath) look(requester.SearchPath(), requester);
  for (auto [at, end] = system_cache_.equal_range(name); at != end && found == nullptr; ++at) {
    found = OpenIn("", at->second, requester, requester);
  }
  look(DefaultFolders(requester), requester);
  return found;
}

void Loader::Dlopen(const NativeFile& file, LoadedImage& image) {
  const auto add = [&](const NativeFile* library) {
    if (std::ranges::count(image.local, library) != 0) return false;
    image.local.push_back(library);
    image.by_name.emplace(library->path, library);
    if (!library->dynamic->soname.empty()) image.by_name.emplace(library->dynamic->soname, library);
    return true;
  };
  Parents parents;
  if (!image.global.empty() && image.global[0] != &file) parents[&file] = image.global[0];
  image.local.clear();
  image.missing.clear();
  add(&file);
  for (std::size_t next = 0; next < image.local.size(); ++next) {
    const NativeFile& requester = *image.local[next];
    for (const std::string_view name : requester.dynamic->needed) {
      const NativeFile* library = image.Find(name);
      if (library == nullptr) library = Search(name, requester, parents);
      if (library == nullptr) {
        image.missing.push_back({std::string(name), &requester});
        continue;
      }
      image.by_name.emplace(name, library);
      const bool program = !image.global.empty() && library == image.global[0];
      if (add(library) && !program) parents[library] = &requester;
    }
  }
}

// As torch/__init__.py does it: only libtorch_global_deps.so is loaded with RTLD_GLOBAL, so a
// module reaches Torch's symbols only if it names Torch's libraries.
void Loader::ImportTorch(LoadedImage& image) {
  const auto preload_cuda = [&] {
    const std::string major = python_ != nullptr && python_->torch
                                  ? fmt::format("/nvidia/cu{}/", python_->torch->cuda[0])
                                  : "/nvidia/cu";
    for (const fs::path& path : NvidiaLibraries()) {
      const std::string folder = path.parent_path().parent_path().filename();
      const bool other_major = folder.starts_with("cu1") && !Contains(path.native(), major);
      if (other_major || !IsPreloadedByTorch(path.filename().native())) continue;
      if (const NativeFile* library = Open(path)) Dlopen(*library, image);
    }
  };
  if (const NativeFile* dependencies = Open(torch_root_ / "lib/libtorch_global_deps.so")) {
    Dlopen(*dependencies, image);
    if (!image.missing.empty()) preload_cuda();
    Dlopen(*dependencies, image);
    MakeGlobal(image);
    if (dependencies->Needs(LibraryKind::kCuda)) preload_cuda();
  }
  // The module torch._C holds nothing but a call into this.
  if (const NativeFile* bindings = Open(torch_root_ / "lib/libtorch_python.so")) {
    Dlopen(*bindings, image);
  }
}

const LoadedImage& Loader::Image(Host host) {
  if (images_.contains(host)) return images_[host];
  LoadedImage image;
  if (host == Host::kPython && interpreter_ != nullptr) {
    Dlopen(*interpreter_, image);
    MakeGlobal(image);
  } else if (host == Host::kTorch) {
    image = Image(Host::kPython);
    if (HasTorch()) ImportTorch(image);
  }
  return images_[host] = std::move(image);
}

LoadedImage Loader::Load(const NativeFile& file, Host host) {
  LoadedImage image = Image(host);
  Dlopen(file, image);
  return image;
}

std::vector<fs::path> Loader::NvidiaLibraries() const {
  std::vector<fs::path> libraries;
  if (python_ == nullptr) return libraries;
  for (const fs::path& folder : python_->sys_path) {
    for (const fs::path& package : ListFolder(folder / "nvidia")) {
      for (fs::path& path : ListFolder(package / "lib")) {
        if (Contains(path.filename().native(), ".so")) libraries.push_back(std::move(path));
      }
    }
  }
  return libraries;
}

std::vector<fs::path> Loader::Consulted() const {
  std::vector<fs::path> paths = consulted_;
  std::erase_if(paths, [&](const fs::path& path) {
    return !subject_.wheel && IsWithin(path, subject_.root);
  });
  return paths;
}

}  // namespace kiln::audit
