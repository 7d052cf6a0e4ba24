#include "project/environment/install.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "audit/distributions.h"
#include "base/error.h"
#include "base/log.h"
#include "base/url.h"
#include "package/wheel.h"
#include "project/python/installer.h"
#include "project/source_record.h"
#include "source/git.h"
#include "source/spec.h"

namespace kiln::project::environment {
namespace {

// pip takes back only the package that failed, and uv not even that. So the files that an install
// may replace get a second name first, and the folders that it may add to are listed.
class Undo {
 public:
  explicit Undo(const toolchain::Python& python)
      : prefix_(python.prefix), kept_(python.site_packages.parent_path(), ".torchkiln-undo-") {}
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;
  ~Undo() {
    if (!done_) Restore();
  }

  void Watch(const fs::path& file) {
    std::error_code error;
    const fs::file_status status = fs::symlink_status(file, error);
    if (fs::exists(status) && !fs::is_directory(status) && !files_.contains(file)) {
      const fs::path kept = kept_ / std::to_string(files_.size());
      fs::create_hard_link(file, kept, error);
      if (error) fs::copy(file, kept, fs::copy_options::copy_symlinks);
      files_[file] = kept;
    }
    WatchFolder(file.parent_path() / "__pycache__");
  }

  void WatchFolder(fs::path folder) {
    for (; IsWithin(folder, prefix_) && !folders_.contains(folder); folder = folder.parent_path()) {
      folders_[folder] = ListFolder(folder);
    }
  }

  void Keep() { done_ = true; }

 private:
  void Restore() noexcept {
    for (const auto& [folder, before] : folders_) {
      for (const fs::path& entry : ListFolder(folder)) {
        if (!std::ranges::binary_search(before, entry)) RemoveTree(entry);
      }
    }
    for (const auto& [file, kept] : files_) {
      std::error_code error;
      fs::create_directories(file.parent_path(), error);
      fs::rename(kept, file, error);
      if (error) fs::copy(kept, file, fs::copy_options::overwrite_existing, error);
    }
  }

  fs::path prefix_;
  TempDir kept_;
  std::map<fs::path, fs::path> files_;
  std::map<fs::path, std::vector<fs::path>> folders_;
  bool done_ = false;
};

// pip turns to the user's own folder if the environment is read-only, as a cluster's often is.
toolchain::Python Destination(toolchain::Python python, const Environment& env) {
  if (access(python.site_packages.c_str(), W_OK) == 0 || errno == ENOENT) return python;
  const std::string base = Lookup(env, "PYTHONUSERBASE");
  python.prefix = base.empty() ? fs::path(Lookup(env, "HOME")) / ".local" : Absolute(base);
  python.site_packages =
      python.prefix / "lib" / ("python" + python.version.MajorMinor().Text()) / "site-packages";
  return python;
}

void WatchInstallOf(const package::Wheel& wheel, const toolchain::Python& python, Undo& undo) {
  const fs::path& site = python.site_packages;
  for (const audit::Distribution& old : audit::FindDistributions(site)) {
    if (old.name != package::NormalizeName(wheel.name().distribution)) continue;
    for (const package::RecordRow& row : old.Record()) undo.Watch(Absolute(row.path, site));
    for (const fs::path& file : ListFiles(old.dist_info)) undo.Watch(old.dist_info / file);
  }
  for (const std::string& file : wheel.Files()) {
    if (const std::string installed = wheel.InstalledPath(file); !installed.empty()) {
      undo.Watch(Absolute(installed, site));
    } else if (const std::size_t data = file.find(".data/data/"); data != std::string::npos) {
      undo.Watch(Absolute(file.substr(data + 11), python.prefix));
    } else if (Contains(file, ".data/scripts/")) {
      undo.Watch(python.prefix / "bin" / fs::path(file).filename());
    }
  }
  const std::string entry_points = wheel.dist_info() + "/entry_points.txt";
  for (const std::string& line :
       SplitLines(wheel.Has(entry_points) ? wheel.Read(entry_points) : "")) {
    const fs::path script = Trim(Split(line, '=')[0]);
    if (Contains(line, "=")) undo.Watch(python.prefix / "bin" / script.filename());
  }
  undo.WatchFolder(python.prefix / "include/site" /
                   ("python" + python.version.MajorMinor().Text()));
}

// PEP 610. Null for a package from an index, which has none.
nlohmann::json DirectUrlFor(const std::string& origin, const Environment& env) {
  const source::SourceSpec spec = source::SourceSpec::Parse(origin);
  nlohmann::json json;
  if (spec.kind == source::SourceSpec::kRequirement) return json;
  if (spec.kind == source::SourceSpec::kGit) {
    const source::GitSource git =
        source::GitSource::Parse(spec.location).value_or(source::GitSource());
    json = {{"url", source::WithoutCredentials(git.url)},
            {"vcs_info", {{"vcs", "git"}, {"commit_id", source::ResolveCommit(git, env)}}}};
  } else {
    const bool is_url = spec.kind == source::SourceSpec::kUrl;
    json["url"] = is_url ? spec.Shown() : "file://" + EscapePath(spec.location);
    json[spec.kind == source::SourceSpec::kFolder ? "dir_info" : "archive_info"] =
        nlohmann::json::object();
    for (const std::string& hash : spec.hashes) {
      json["archive_info"]["hashes"][Split(hash, '=')[0]] = Split(hash, '=')[1];
    }
  }
  if (!spec.subdirectory.empty()) json["subdirectory"] = spec.subdirectory.string();
  return json;
}

// The installer has named the wheel's file, which may not last.
void RecordOrigin(const fs::path& dist_info, const WheelToInstall& wheel, const Environment& env) {
  std::string origin = wheel.origin;
  const std::optional<std::string> record = TryReadFile(dist_info / "RECORD");
  if (!record) return;
  const std::optional<SourceRecord> built = SourceRecord::OfInstalled(dist_info);
  if (built && source::SourceSpec::Parse(origin).kind == source::SourceSpec::kGit &&
      !built->url.empty()) {
    origin = built->url;  // It names the commit.
  }
  const std::string name = dist_info.filename() / "direct_url.json";
  std::vector<package::RecordRow> rows = package::ParseRecord(*record);
  std::erase_if(rows, [&](const package::RecordRow& row) { return row.path == name; });
  RemoveTree(dist_info / "direct_url.json");
  if (nlohmann::json json = DirectUrlFor(origin, env); !json.is_null()) {
    if (wheel.editable) json["dir_info"]["editable"] = true;
    const std::string text = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    WriteFile(dist_info / "direct_url.json", text);
    rows.push_back({name, package::RecordHash(HashBytes(text)), std::to_string(text.size())});
  }
  WriteFileAtomically(dist_info / "RECORD", package::FormatRecord(rows));
}

}  // namespace

void InstallWheels(const toolchain::Python& target, const std::vector<WheelToInstall>& wheels,
                   const Environment& env) {
  if (wheels.empty()) return;
  const toolchain::Python python = Destination(target, env);
  Undo undo(python);
  Strings files;
  Strings names;
  std::vector<fs::path> dist_infos;
  for (const WheelToInstall& entry : wheels) {
    const package::Wheel wheel = package::Wheel::Open(entry.file);
    WatchInstallOf(wheel, python, undo);
    files.push_back(entry.file);
    names.push_back(wheel.name().distribution + " " + wheel.name().version);
    dist_infos.push_back(python.site_packages / wheel.dist_info());
  }
  try {
    python::InstallFiles(python, files, env);
  } catch (const Error& error) {
    throw Error(error.what(), "the environment is as it was");
  }
  for (std::size_t i = 0; i < wheels.size(); ++i) RecordOrigin(dist_infos[i], wheels[i], env);
  undo.Keep();
  log::Info(fmt::format("Installed {} in {}", Join(names, ", "), python.prefix.string()));
}

std::string DirectUrlOf(const fs::path& dist_info) {
  try {
    const auto json =
        nlohmann::json::parse(TryReadFile(dist_info / "direct_url.json").value_or(""));
    const std::string url = json.at("url");
    const std::string subdirectory = json.value("subdirectory", "");
    const std::string fragment = subdirectory.empty() ? "" : "#subdirectory=" + subdirectory;
    // An archive's URL need not end as one does, and then only a hash tells it from a repository's.
    if (json.contains("archive_info") && source::GitSource::Parse(url)) {
      const std::string hash = json.at("archive_info").at("hashes").at("sha256");
      return fmt::format("{}{}{}sha256={}", url, fragment, fragment.empty() ? '#' : '&', hash);
    }
    if (!json.contains("vcs_info")) return url + fragment;
    const nlohmann::json& vcs = json.at("vcs_info");
    const std::string commit = vcs.value("commit_id", "");
    return fmt::format("{}+{}{}{}", vcs.value("vcs", "git"), url,
                       commit.empty() ? "" : "@" + commit, fragment);
  } catch (const nlohmann::json::exception&) {
    return "";
  }
}

}  // namespace kiln::project::environment
