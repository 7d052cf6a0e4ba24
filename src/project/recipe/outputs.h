#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file_lock.h"
#include "base/hash.h"
#include "project/recipe/graph.h"

namespace kiln::project::recipe {

// The derivation's name, with only characters that no shell or build system minds.
std::string FolderNameOf(const Node& node);

// `text` with each `placeholder "NAME"` of the node replaced by `folder`/NAME.
std::string WithOutputs(std::string text, const Node& node, const fs::path& folder);

// What a finished build leaves in its folder, as .torchkiln-outputs.json:
//
//   {"format": 1, "key": HEX, "tree": HEX, "receipts": [...], "notes": [...], "wheel": NAME,
//    "wheel_digest": HEX}
//
// While it runs, the file holds only "format". Either way it marks the folder as ours to replace.
struct BuildRecord {
  std::string key;                  // Of all that the scripts were given.
  std::string tree;                 // Of the outputs, as they were left.
  std::optional<Strings> receipts;  // Of the compiles; absent if one rests on something unknown.
  Strings notes;                    // What CMake left out, to say again.
  std::string wheel;
  std::string wheel_digest;
};

// Of names, sizes and times: cheap, and enough to notice an edit. Leaves out Python's bytecode.
Digest StampOfTree(const fs::path& root);

// If `path` is an output of a finished build, or the folder that holds them: the outputs that are
// folders, with that one or `out` first. Otherwise just `path`.
std::vector<fs::path> OutputsAround(const fs::path& path);

// The folder that holds a derivation's outputs, FOLDER/out, FOLDER/dev and so on.
//
// Outputs have their own paths baked in, so they are built where they will stay. The last good
// build waits beside them meanwhile, and returns unless the new one is committed, even after a
// kill.
class OutputFolder {
 public:
  // Waits for any other build into it. Throws InputError if it holds something that is not ours.
  OutputFolder(fs::path path, const fs::path& locks);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const fs::path& path() const { return path_; }
  // The record of the build that it holds, if the outputs are as that left them.
  std::optional<BuildRecord> Recall() const;
  void Begin();
  BuildRecord Commit(BuildRecord record);

 private:
  void RollBack() noexcept;

  fs::path path_;
  fs::path previous_;
  FileLock lock_;
  bool building_ = false;
};

}  // namespace kiln::project::recipe
