#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/memo.h"
#include "compile/cache/path_map.h"
#include "compile/request.h"
#include "store/store.h"

namespace kiln::compile {

// The folder part of a path as it is spelled; "." if it has none.
std::string FolderOf(std::string_view path);

// The files as one request sees them: from its folder, and through its sandbox.
class FileView {
 public:
  FileView(store::Store& store, const Request& request) : store_(store), request_(request) {}

  fs::path Locate(std::string_view path) const;
  // Changes when the file's content does. Nothing if there is no such file.
  std::optional<std::string> Fingerprint(std::string_view path) const;
  bool IsDirectory(std::string_view path) const;

 private:
  store::Store& store_;
  const Request& request_;
  mutable Memo<std::string, bool> in_place_;  // By folder: the sandbox shows it where it is.
};

// One thing that a result depends on.
struct Read {
  enum Kind : char {
    kUserFile = 'u',    // Listed in a depfile.
    kSystemFile = 's',  // Listed in a depfile that takes system headers.
    kOtherFile = 'o',   // A tool, a library, or a header that was only tested for.
    kNoFile = 'n',      // Looked for and not there.
    kNoFolder = 'd',    // Stands for every file that was looked for under it.
  };
  Kind kind;
  std::string fingerprint;
  std::string path;  // Mapped.

  // Why this no longer holds, or nothing if it does.
  std::optional<std::string> Change(const FileView& files, const PathMap& map) const;
};

// Stored one to a line, as "<kind><fingerprint> <path>". The version is that of the manifest.
std::string FormatReads(const std::vector<Read>& reads);
std::optional<std::vector<Read>> ParseReads(std::string_view text);

// Gathers the reads of one command. Construct it before the command starts: a file that changes
// from then on may have been read in either state, and makes the whole list unreliable.
class ReadRecorder {
 public:
  ReadRecorder(const FileView& files, const PathMap& map);

  // Paths are as the compiler spelled them. Returns the fingerprint.
  std::string AddFile(const std::string& path, Read::Kind kind);
  // Records a file whether it is there or not, and says which.
  bool Probe(const std::string& path);
  void MarkUnreliable(std::string reason);

  const std::vector<Read>& reads() const { return reads_; }
  const std::string& unreliable() const { return unreliable_; }  // The reason, or "".

 private:
  Read& Find(const std::string& path);
  bool FolderExists(std::string_view folder);
  void Append(Read::Kind kind, std::string fingerprint, std::string_view path);

  const FileView& files_;
  const PathMap& map_;
  std::chrono::nanoseconds start_;
  std::unordered_map<std::string, std::size_t> index_;  // Into `reads_`.
  std::unordered_map<std::string, bool> is_folder_;
  std::vector<Read> reads_;
  std::string unreliable_;
};

}  // namespace kiln::compile
