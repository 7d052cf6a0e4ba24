#include "project/output_folder.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "toolchain/probe.h"

namespace kiln::project {
namespace {

constexpr const char* kRecordName = ".torchkiln-outputs.json";

bool HoldsFinishedBuild(const fs::path& folder) {
  const auto json =
      nlohmann::json::parse(TryReadFile(folder / kRecordName).value_or(""), nullptr, false);
  return json.contains("tree") && json.value("format", nlohmann::json()) == 1;
}

}  // namespace

Digest StampOfTree(const fs::path& root) {
  Hasher hasher;
  for (const fs::path& file :
       fs::is_directory(root) ? ListFiles(root) : std::vector<fs::path>{root}) {
    if (file == kRecordName || Contains(file.native(), "__pycache__/")) continue;
    struct stat status {};
    lstat((root / file).c_str(), &status);
    hasher.Add(file.native())
        .Add(fmt::format("{} {} {}.{}", status.st_mode, status.st_size, status.st_mtim.tv_sec,
                         status.st_mtim.tv_nsec));
  }
  return hasher.Finish();
}

std::vector<fs::path> OutputsAround(const fs::path& path) {
  const bool is_folder = HoldsFinishedBuild(path);
  const fs::path real = toolchain::Resolved(path);
  if (!fs::is_directory(real) || (!is_folder && !HoldsFinishedBuild(real.parent_path())))
    return {path};
  std::vector<fs::path> outputs = ListFolder(is_folder ? real : real.parent_path());
  std::erase_if(outputs, [](const fs::path& entry) { return !fs::is_directory(entry); });
  const fs::path first = is_folder ? real / "out" : real;
  std::stable_partition(outputs.begin(), outputs.end(),
                        [&](const fs::path& output) { return output == first; });
  return outputs.empty() ? std::vector{path} : outputs;
}

OutputFolder::OutputFolder(fs::path path, const fs::path& locks)
    : path_(std::move(path)),
      previous_(path_.parent_path() / fmt::format(".{}.previous", path_.filename().string())),
      lock_(FileLock::Acquire(locks / HashBytes(toolchain::Resolved(path_).native()).Hex())) {
  if (toolchain::Present(path_) && !toolchain::Present(path_ / kRecordName) &&
      !(fs::is_directory(path_) && fs::is_empty(path_))) {
    throw InputError(fmt::format("{} is in the way of the recipe's outputs", path_.string()),
                     "move it, or choose another folder with -o");
  }
  if (HoldsFinishedBuild(path_)) {
    RemoveTree(previous_);
  } else {
    RollBack();
  }
}

OutputFolder::~OutputFolder() {
  if (building_) RollBack();
}

void OutputFolder::RollBack() noexcept {
  RemoveTree(path_);
  std::error_code error;
  fs::rename(previous_, path_, error);
}

std::string OutputFolder::Stamp() const {
  return HoldsFinishedBuild(path_) ? StampOfTree(path_).Hex() : "";
}

void OutputFolder::Begin() {
  if (toolchain::Present(path_)) fs::rename(path_, previous_);
  building_ = true;
  WriteFile(path_ / kRecordName, R"({"format": 1})");
}

std::string OutputFolder::Commit() {
  std::string stamp = StampOfTree(path_).Hex();
  WriteFileAtomically(path_ / kRecordName, nlohmann::json{{"format", 1}, {"tree", stamp}}.dump());
  building_ = false;
  RemoveTree(previous_);
  return stamp;
}

}  // namespace kiln::project
