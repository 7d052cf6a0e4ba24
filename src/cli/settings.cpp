#include "cli/settings.h"

#include "base/log.h"

namespace kiln::cli {
namespace {

// Left out on purpose: whatever lifts the sandbox or changes the user's environment. A project must
// not be able to grant itself those.
Strings SettingNames() {
  return {
      "arch",    "backend",        "conda-channel", "cuda",        "depend", "env",
      "exclude", "hipify-exclude", "jobs",          "kernels",     "label",  "memory",
      "mirror",  "ops-id",         "output",        "portable",    "prune",  "prune-own-headers",
      "python",  "python-version", "torch",         "torch-index",
  };
}

}  // namespace

fs::path ProjectFolder(const fs::path& source) {
  std::error_code error;
  const bool project_file = source.filename() == "build.toml" || source.extension() == ".nix";
  const fs::path beside = project_file ? Absolute(source).parent_path() : Absolute(source);
  return fs::is_directory(beside, error) ? beside : fs::current_path();
}

Settings::Settings(const fs::path& source) {
  if (!Load(ProjectFolder(source))) Load(fs::current_path());
  if (!table_) return;
  table_->AllowOnly(SettingNames());
  log::Detail("settings: " + table_->place());
}

bool Settings::Load(const fs::path& folder) {
  folder_ = folder;
  std::error_code error;
  const fs::path pyproject = folder / "pyproject.toml";
  if (fs::exists(folder / "torchkiln.toml", error)) {
    table_ = TomlValue::Read(folder / "torchkiln.toml");
  } else if (fs::is_regular_file(pyproject, error) &&
             Contains(ReadTextFile(pyproject, kMaxTomlBytes), "torchkiln")) {
    const TomlValue file = TomlValue::Read(pyproject);
    const TomlValue* tool = file.Find("tool");
    if (const TomlValue* ours = tool != nullptr ? tool->Find("torchkiln") : nullptr) table_ = *ours;
  }
  return table_.has_value();
}

const TomlValue* Settings::Find(std::string_view key) const {
  return table_ ? table_->Find(key) : nullptr;
}

Strings Settings::List(std::string_view key) const {
  const TomlValue* value = Find(key);
  if (value == nullptr) return {};
  return value->kind() == TomlValue::Kind::kArray ? value->StringList() : Strings{value->String()};
}

std::string Settings::Text(std::string_view key) const { return Join(List(key), ","); }

std::string Settings::Path(std::string_view key) const {
  const TomlValue* value = Find(key);
  return value != nullptr ? Absolute(value->String(), folder_).string() : "";
}

bool Settings::Flag(std::string_view key, bool fallback) const {
  const TomlValue* value = Find(key);
  return value != nullptr ? value->Boolean() : fallback;
}

Environment Settings::Table(std::string_view key) const {
  Environment entries;
  if (const TomlValue* table = Find(key)) {
    for (const TomlValue& entry : table->Table()) entries[entry.key()] = entry.String();
  }
  return entries;
}

}  // namespace kiln::cli
