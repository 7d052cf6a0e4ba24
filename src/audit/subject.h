#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audit/native_file.h"
#include "audit/report.h"
#include "package/wheel.h"

namespace kiln::audit {

// What is audited, with its native files read.
struct Subject {
  enum class Kind { kLibrary, kWheel, kVariant, kFolder, kEnvironment };

  Kind kind = Kind::kLibrary;
  fs::path path;  // Absolute.
  // The folder that the files' names are relative to; for a wheel, site-packages.
  fs::path root;
  std::optional<package::Wheel> wheel;
  std::vector<std::unique_ptr<const NativeFile>> files;
  Findings unreadable;  // Members that look native but are damaged.

  std::string_view KindName() const;
  // Whether it is a build of Torch, whose modules then load its own libraries.
  bool IsTorch() const;
  std::string Name() const { return path.filename(); }
};

Finding DamagedFile(const std::string& name, const binary::FormatError& error);

// Whether `path` is the folder of a virtual or conda environment.
bool IsEnvironmentFolder(const fs::path& path);
// The Hub variants in `path`, `path`/build or `path`/dist.
std::vector<fs::path> VariantsIn(const fs::path& path);

// `site_packages` is where a wheel would be installed. Throws InputError for a path that is
// missing, damaged or of no known kind.
Subject OpenSubject(const fs::path& path, const fs::path& site_packages);
// Some of the files under `root`, by their relative names.
Subject OpenFiles(const fs::path& root, const std::vector<fs::path>& names);

}  // namespace kiln::audit
