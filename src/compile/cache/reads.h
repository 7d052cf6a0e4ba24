#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compile/cache/path_map.h"
#include "compile/request.h"
#include "store/file_memo.h"

namespace kiln::compile {

// The folder part of a path as it is spelled; "." if it has none.
std::string FolderOf(std::string_view path);

// The files as one request sees them: from its folder, and through its sandbox.
class FileView {
 public:
  // With a memo, its looks may be those of other commands: never for recording reads.
  FileView(store::Store& store, const Request& request, store::FileMemo* memo = nullptr);

  const Request& request() const { return request_; }
  // Empty if the sandbox hides it.
  fs::path Locate(std::string_view path) const;
  // Changes when the file's content does. Nothing if there is no such file.
  std::optional<std::string> Fingerprint(std::string_view path) const;
  // Changes when the names in the folder do.
  std::optional<std::string> FingerprintOfListing(std::string_view path) const;
  // Changes when one of the variables does. `names` are joined by spaces.
  std::string FingerprintOfVariables(std::string_view names) const;
  bool IsDirectory(std::string_view path) const;
  bool Exists(std::string_view path) const;

 private:
  store::FileFacts LookAt(std::string_view path) const;

  store::Store& store_;
  const Request& request_;
  store::FileMemo* memo_;
  std::optional<engine::SandboxView> sandbox_;
};

// A program may resolve a folder's name once and open its files under the real one, as GCC does
// with --sysroot. This changes when the links in `path` lead elsewhere. It is empty if there are
// none below its root, and the same in every checkout.
std::string FingerprintOfLinks(const FileView& files, const PathMap& map, const std::string& path);

// One thing that a result depends on.
struct Read {
  enum Kind : char {
    kUserFile = 'u',    // Listed in a depfile.
    kSystemFile = 's',  // Listed in a depfile that takes system headers.
    kOtherFile = 'o',   // A tool, a library, or a header that was only tested for.
    kPresent = 'p',     // A folder, or anything else that is there and has no content.
    kListing = 'l',     // The names in a folder.
    kNoFile = 'n',      // Looked for and not there.
    kNoFolder = 'd',    // Stands for every file that was looked for under it.
    kVariables = 'e',   // Those that a wrapper may read. `path` holds their names.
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

}  // namespace kiln::compile
