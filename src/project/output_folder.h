#pragma once

#include <string>
#include <vector>

#include "base/file_lock.h"
#include "base/hash.h"

namespace kiln::project {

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
//
// .torchkiln-outputs.json marks the folder as ours to replace. It holds {"format": 1} while a build
// runs, and also "tree", the stamp of the outputs, once that has finished.
class OutputFolder {
 public:
  // Waits for any other build into it. Throws InputError if it holds something that is not ours.
  OutputFolder(fs::path path, const fs::path& locks);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  std::string Stamp() const;  // Of the finished build in it, as it is now; "" if there is none.
  void Begin();
  std::string Commit();  // Returns the stamp.

 private:
  void RollBack() noexcept;

  fs::path path_;
  fs::path previous_;
  FileLock lock_;
  bool building_ = false;
};

}  // namespace kiln::project
