#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/toml.h"

namespace kiln::cli {

// The folder of a local source that is a folder, a build.toml or a recipe; else the current one.
fs::path ProjectFolder(const fs::path& source);

// A project's torchkiln.toml, or else [tool.torchkiln] in its pyproject.toml. A setting that is not
// there reads as empty. A wrong key or type is an InputError with its line.
class Settings {
 public:
  // Those beside `source`, if it is a local folder or project file that has any; otherwise those of
  // the current folder.
  explicit Settings(const fs::path& source = {});

  const fs::path& folder() const { return folder_; }
  const TomlValue* Find(std::string_view key) const;

  std::string Text(std::string_view key) const;  // A list is joined by commas.
  Strings List(std::string_view key) const;      // One string counts as a list.
  std::string Path(std::string_view key) const;  // Absolute, seen from the file's folder.
  bool Flag(std::string_view key, bool fallback) const;
  Environment Table(std::string_view key) const;

 private:
  bool Load(const fs::path& folder);

  fs::path folder_;
  std::optional<TomlValue> table_;
};

}  // namespace kiln::cli
