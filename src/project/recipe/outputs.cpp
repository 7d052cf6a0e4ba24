#include "project/recipe/outputs.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "nix/hashes.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

constexpr const char* kRecordName = ".torchkiln-outputs.json";

std::optional<BuildRecord> ReadRecord(const fs::path& folder) {
  try {
    const auto json = nlohmann::json::parse(TryReadFile(folder / kRecordName).value_or(""));
    if (json.at("format") != 1) return std::nullopt;
    BuildRecord record{.key = json.at("key"),
                       .tree = json.at("tree"),
                       .notes = json.at("notes"),
                       .wheel = json.at("wheel"),
                       .wheel_digest = json.at("wheel_digest")};
    if (json.contains("receipts")) record.receipts = json.at("receipts").get<Strings>();
    return record;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::string FolderNameOf(const Node& node) {
  std::string name = node.name.substr(0, 100);
  const auto odd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; };
  std::ranges::replace_if(name, odd, '_');
  return name.empty() || name[0] == '.' || name[0] == '-' ? "_" + name : name;
}

std::string WithOutputs(std::string text, const Node& node, const fs::path& folder) {
  for (const std::string& output : node.outputs) {
    text = ReplaceAll(text, nix::OutputPlaceholder(output), (folder / output).native());
  }
  return text;
}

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
  const bool is_folder = ReadRecord(path).has_value();
  const fs::path real = toolchain::Resolved(path);
  if (!fs::is_directory(real) || (!is_folder && !ReadRecord(real.parent_path()))) return {path};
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
  if (ReadRecord(path_)) {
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

std::optional<BuildRecord> OutputFolder::Recall() const {
  std::optional<BuildRecord> record = ReadRecord(path_);
  if (record && record->tree != StampOfTree(path_).Hex()) record.reset();
  return record;
}

void OutputFolder::Begin() {
  if (toolchain::Present(path_)) fs::rename(path_, previous_);
  building_ = true;
  WriteFile(path_ / kRecordName, R"({"format": 1})");
}

BuildRecord OutputFolder::Commit(BuildRecord record) {
  record.tree = StampOfTree(path_).Hex();
  nlohmann::json json = {{"format", 1},           {"key", record.key},
                         {"tree", record.tree},   {"notes", record.notes},
                         {"wheel", record.wheel}, {"wheel_digest", record.wheel_digest}};
  if (record.receipts) json["receipts"] = *record.receipts;
  WriteFileAtomically(path_ / kRecordName,
                      json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  building_ = false;
  RemoveTree(previous_);
  return record;
}

}  // namespace kiln::project::recipe
