#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/environment.h"
#include "base/files.h"
#include "package/metadata.h"
#include "package/zip.h"

namespace kiln::package {

// The parts of "apex-0.1+cu130-cp311-cp311-linux_x86_64.whl". A tag may be several, joined by dots.
struct WheelName {
  std::string distribution;
  std::string version;
  std::string build;  // Usually empty.
  std::string python_tag;
  std::string abi_tag;
  std::string platform_tag;

  static std::optional<WheelName> Parse(std::string_view file_name);
  std::string FileName() const;
  Strings Tags() const;  // Every combination, as WHEEL lists them.
};

// $SOURCE_DATE_EPOCH, or else the start of 1980, so that a wheel never depends on the clock. Throws
// InputError if it is not a number.
std::int64_t SourceDateEpoch(const Environment& env);

// A wheel's members, to read or to edit and write again. Nothing is unpacked until it is needed,
// and the file or folder that it came from is never changed.
class Wheel {
 public:
  // Both throw InputError for what is not a sound wheel.
  static Wheel Open(const fs::path& path);
  // Everything under `root`, which holds one .dist-info folder. Links become copies. The name comes
  // from METADATA and WHEEL.
  static Wheel FromFolder(const fs::path& root);

  const WheelName& name() const { return name_; }
  const std::string& dist_info() const { return dist_info_; }  // "apex-0.1.dist-info"
  Strings Files() const;                                       // Sorted.
  bool Has(const std::string& file) const { return members_.contains(file); }
  // Where pip puts a member, relative to site-packages; "" for scripts, headers and data.
  std::string InstalledPath(const std::string& file) const;

  // These may be called from many threads.
  MappedFile Map(const std::string& file) const;
  std::string Read(const std::string& file) const { return std::string(Map(file).bytes()); }
  std::string Peek(const std::string& file, std::size_t count) const;
  std::uint64_t Size(const std::string& file) const;
  Metadata ReadMetadata() const { return Metadata(Read(dist_info_ + "/METADATA")); }
  // Writes what an installer would put in site-packages.
  void Unpack(const fs::path& folder) const;

  void Put(const std::string& file, std::string bytes, bool executable = false);
  void PutFile(const std::string& file, const fs::path& path);  // It is read by Write.
  void Remove(const std::string& file) { members_.erase(file); }
  void AddMetadataFile(const std::string& name, std::string bytes);  // In the .dist-info folder.
  void WriteMetadata(const Metadata& metadata);
  // Changes the name, METADATA, and the folders that are named after the version.
  void SetVersion(const std::string& version);
  // Changes the name and WHEEL. An empty argument keeps that tag.
  void Retag(const std::string& python_tag, const std::string& abi_tag,
             const std::string& platform_tag);

  // Writes `folder`/name().FileName() with a new RECORD, and returns that path. Members are sorted
  // and have one time and plain modes, so the same members give the same bytes.
  fs::path Write(const fs::path& folder, std::int64_t unix_time) const;

 private:
  struct Member {
    std::variant<ZipEntry, std::string, fs::path> content;
    bool executable = false;
  };

  Wheel() = default;
  void FindDistInfo();
  void NameFromMetadata();
  const Member& Find(const std::string& file) const;

  std::string origin_;  // For messages.
  std::shared_ptr<const MappedFile> archive_;
  WheelName name_;
  std::string dist_info_;
  std::map<std::string, Member> members_;
};

}  // namespace kiln::package
