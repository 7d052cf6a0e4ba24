#pragma once

#include <chrono>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compile/cache/reads.h"
#include "engine/observer.h"

namespace kiln::compile {

// Gathers the reads of one command. Construct it before the command starts: a file that changes
// from then on may have been read in either state, and makes the whole list unreliable.
class ReadRecorder {
 public:
  ReadRecorder(const FileView& files, const PathMap& map);

  // Paths are as the compiler spelled them.
  void AddFile(const std::string& path, Read::Kind kind);
  // All that a step was seen to do, except in its `scratch` folders.
  void AddObserved(const engine::Observation& observation, const std::vector<fs::path>& scratch);
  // Those of an earlier run, which have been found to hold since this was constructed.
  void Adopt(const std::vector<Read>& reads);
  void AddVariables(const Strings& names);
  // A read inside a root is checked in whichever checkout the command next runs in. That is wrong
  // for `#include "/home/u/p/v.h"`, which a copy of p still takes from p. So where a file or an
  // option spells out a path inside a root, the reads there must also hold at that very place.
  void NotePathsIn(std::string_view text);
  void MarkUnreliable(std::string reason);

  std::vector<Read> reads() const;
  const std::string& unreliable() const { return unreliable_; }  // The reason, or "".

 private:
  void AddAccess(const engine::Access& access);
  void AddListing(const std::string& path);
  void NotePaths(const Strings& paths);
  Read& Find(const std::string& path);
  bool IsUnchanged(const std::string& path) const;
  bool FolderExists(std::string_view folder);
  void Append(Read::Kind kind, std::string fingerprint, std::string_view path);

  const FileView& files_;
  const PathMap& map_;
  std::chrono::nanoseconds start_;
  std::unordered_map<std::string, std::size_t> index_;  // Into `reads_`.
  std::unordered_map<std::string, bool> is_folder_;
  std::unordered_map<std::string, std::uint64_t> inodes_;  // Of the files that were opened.
  std::set<std::string> spelled_out_;
  std::vector<Read> reads_;
  std::vector<Read> adopted_;
  std::string unreliable_;
};

}  // namespace kiln::compile
