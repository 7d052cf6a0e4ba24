#include "audit/subject.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/parallel.h"
#include "package/variant.h"
#include "toolchain/probe.h"

namespace kiln::audit {
namespace {

constexpr std::size_t kMagicSize = 8;

// Most of a large wheel is these, and looking into each would take longer than the audit.
bool IsSurelyText(const fs::path& name) {
  static const std::set<fs::path> endings = {".py",  ".pyi", ".pyc", ".h",    ".hpp",  ".cuh",
                                             ".cpp", ".cu",  ".txt", ".json", ".cmake"};
  return endings.contains(name.extension());
}

bool IsNamedLikeLibrary(const fs::path& name) {
  const std::string file = name.filename();
  const std::size_t at = file.rfind(".so");
  return file.ends_with(".dylib") ||
         (at != std::string::npos && file.find_first_not_of(".0123456789", at + 3) == file.npos);
}

// Cubins and AMD code objects are ELF files too, but only a GPU's driver loads them.
bool IsForGpu(const NativeFile& file) {
  return file.elf && (file.elf->machine() == EM_CUDA || file.elf->machine() == EM_AMDGPU);
}

struct Candidate {
  std::string name;
  fs::path path;
  std::uint64_t size = 0;
};

void ReadMembers(Subject& subject, std::vector<Candidate> candidates,
                 const std::function<MappedFile(const Candidate&)>& map) {
  std::ranges::sort(candidates, std::greater(), &Candidate::size);
  std::mutex mutex;
  ParallelFor(candidates.size(), [&](std::size_t index) {
    const Candidate& candidate = candidates[index];
    MappedFile content = map(candidate);
    // Linker scripts are named like libraries too, but a cut download or an LFS pointer is a fault.
    const std::string_view bytes = content.bytes();
    const bool script = Contains(bytes.substr(0, 1024), "INPUT") || bytes.starts_with("/*");
    const bool native = NativeFile::Recognises(bytes);
    if (!native && (script || !IsNamedLikeLibrary(candidate.name))) return;
    try {
      auto file = std::make_unique<NativeFile>(candidate.name, candidate.path, std::move(content));
      const std::lock_guard lock(mutex);
      if (!IsForGpu(*file)) subject.files.push_back(std::move(file));
    } catch (const binary::FormatError& error) {
      const std::lock_guard lock(mutex);
      subject.unreadable.push_back(DamagedFile(candidate.name, error));
      // It may be a placeholder, or another system's library.
      const bool module =
          Contains(candidate.name, ".cpython-") || Contains(candidate.name, ".abi3.");
      if (!native && !module) subject.unreadable.back().severity = Severity::kWarning;
    }
  });
  std::ranges::sort(subject.files, {}, [](const auto& file) { return file->name; });
}

void ReadWheel(Subject& subject) {
  const package::Wheel& wheel = subject.wheel.emplace(package::Wheel::Open(subject.path));
  std::vector<Candidate> candidates;
  for (const std::string& name : wheel.Files()) {
    if (IsSurelyText(name)) continue;
    if (!IsNamedLikeLibrary(name) && !NativeFile::Recognises(wheel.Peek(name, kMagicSize)))
      continue;
    const std::string installed = wheel.InstalledPath(name);
    candidates.push_back(
        {name, subject.root / (installed.empty() ? name : installed), wheel.Size(name)});
  }
  ReadMembers(subject, std::move(candidates),
              [&](const Candidate& candidate) { return wheel.Map(candidate.name); });
}

void ReadFolder(Subject& subject, const std::vector<fs::path>& names) {
  const fs::path real_root = toolchain::Resolved(subject.root);
  std::vector<Candidate> candidates;
  for (const fs::path& name : names) {
    const fs::path path = subject.root / name;
    const bool wanted = subject.kind == Subject::Kind::kEnvironment ? IsNamedLikeLibrary(name)
                                                                    : !IsSurelyText(name);
    std::error_code error;
    if (!wanted || !fs::is_regular_file(path, error)) continue;
    // libfoo.so -> libfoo.so.1 is no second file, but the Hub's cache links every file to a blob.
    const bool is_alias = fs::is_symlink(path) && IsWithin(toolchain::Resolved(path), real_root);
    if (is_alias && names.size() > 1) continue;
    candidates.push_back({name, path});
  }
  ReadMembers(subject, std::move(candidates),
              [](const Candidate& candidate) { return MappedFile(candidate.path); });
}

// Old variants have no metadata, and only the name says what they are.
bool IsVariantFolder(const fs::path& path) {
  const std::string name = path.filename();
  const std::optional<std::string> metadata = TryReadFile(path / "metadata.json");
  if (!package::IsVariantName(name)) return metadata && Contains(*metadata, "\"backend\"");
  return metadata || name.ends_with("-linux") || name.ends_with("-darwin") ||
         name == "torch-universal";
}

// A clean report on the folder would read as one on its wheels.
void RefuseFolderOfWheels(const fs::path& folder) {
  for (const fs::path& entry : ListFolder(folder)) {
    if (entry.extension() != ".whl") continue;
    throw InputError(fmt::format("{} is a folder of wheels", folder.string()),
                     "name one, such as " + entry.string());
  }
}

void ReadLoneFile(Subject& subject) {
  MappedFile content(subject.path);
  if (subject.path.extension() == ".whl" || package::IsZip(content.bytes())) {
    subject.kind = Subject::Kind::kWheel;
    return ReadWheel(subject);
  }
  subject.root = subject.path.parent_path();
  if (NativeFile::Recognises(content.bytes())) {
    subject.files.push_back(
        std::make_unique<NativeFile>(subject.Name(), subject.path, std::move(content)));
  }
  if (subject.files.empty() || IsForGpu(*subject.files[0])) {
    throw InputError(
        fmt::format("{} is neither a wheel nor an ELF or Mach-O library", subject.path.string()),
        "give a wheel, a library, a variant folder or an environment's folder");
  }
}

}  // namespace

Finding DamagedFile(const std::string& name, const binary::FormatError& error) {
  const std::string_view message = error.what();
  return {"damaged-file", Severity::kError, name,
          std::string(message.substr(message.starts_with(name + ": ") ? name.size() + 2 : 0)),
          error.hint()};
}

std::string_view Subject::KindName() const {
  switch (kind) {
    case Kind::kLibrary: return "library";
    case Kind::kWheel: return "wheel";
    case Kind::kVariant: return "variant";
    case Kind::kFolder: return "folder";
    case Kind::kEnvironment: return "environment";
  }
  return "";
}

bool Subject::IsTorch() const {
  constexpr std::string_view kLibrary = "torch/lib/libc10.so";
  // With split outputs, torch/lib is a link to another folder, whose files are no members.
  const bool in_folder = !wheel && toolchain::Present(root / kLibrary);
  return std::ranges::any_of(files, [&](const auto& file) {
    return file->name == kLibrary || (in_folder && file->name.starts_with("torch/"));
  });
}

bool IsEnvironmentFolder(const fs::path& path) {
  return toolchain::Present(path / "bin/python") && toolchain::Present(path / "lib");
}

std::vector<fs::path> VariantsIn(const fs::path& path) {
  std::vector<fs::path> variants;
  for (const fs::path& folder : {path, path / "build", path / "dist"}) {
    for (const fs::path& entry : ListFolder(folder)) {
      if (IsVariantFolder(entry)) variants.push_back(entry);
    }
    if (!variants.empty()) break;
  }
  return variants;
}

Subject OpenSubject(const fs::path& path, const fs::path& site_packages) {
  Subject subject{.path = Absolute(path), .root = site_packages};
  if (!toolchain::Present(subject.path)) {
    throw InputError(fmt::format("{} does not exist", path.string()),
                     "give a wheel, a library, a variant folder or an environment's folder");
  }
  if (!fs::is_directory(subject.path)) {
    ReadLoneFile(subject);
    return subject;
  }
  if (IsEnvironmentFolder(subject.path) ||
      toolchain::Resolved(subject.path) == toolchain::Resolved(site_packages)) {
    subject.kind = Subject::Kind::kEnvironment;
  } else {
    const bool variant = IsVariantFolder(subject.path);
    subject.kind = variant ? Subject::Kind::kVariant : Subject::Kind::kFolder;
    subject.root = subject.path;
  }
  if (toolchain::Present(subject.root)) ReadFolder(subject, ListFiles(subject.root));
  if (subject.kind == Subject::Kind::kFolder && subject.files.empty())
    RefuseFolderOfWheels(subject.path);
  return subject;
}

Subject OpenFiles(const fs::path& root, const std::vector<fs::path>& names) {
  Subject subject{.kind = Subject::Kind::kFolder, .path = root, .root = root};
  ReadFolder(subject, names);
  return subject;
}

}  // namespace kiln::audit
