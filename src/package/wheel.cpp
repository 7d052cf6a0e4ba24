#include "package/wheel.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/parallel.h"

namespace kiln::package {
namespace {

constexpr std::string_view kDistInfoEnding = ".dist-info";
constexpr const char* kNotAWheelHint = "download or build the wheel again";

// Both go into a file name, where a dash separates fields.
std::string FileNamePart(std::string_view text) {
  return ReplaceAll(ReplaceAll(text, "-", "_"), "/", "_");
}

}  // namespace

std::optional<WheelName> WheelName::Parse(std::string_view file_name) {
  if (!file_name.ends_with(".whl")) return std::nullopt;
  Strings parts = Split(file_name.substr(0, file_name.size() - 4), '-');
  if (std::ranges::count(parts, "") != 0) return std::nullopt;
  if (parts.size() == 5) parts.emplace(parts.begin() + 2);
  if (parts.size() != 6) return std::nullopt;
  return WheelName{parts[0], parts[1], parts[2], parts[3], parts[4], parts[5]};
}

std::string WheelName::FileName() const {
  return fmt::format("{}-{}{}{}-{}-{}-{}.whl", distribution, version, build.empty() ? "" : "-",
                     build, python_tag, abi_tag, platform_tag);
}

Strings WheelName::Tags() const {
  Strings tags;
  for (const std::string& python : Split(python_tag, '.')) {
    for (const std::string& abi : Split(abi_tag, '.')) {
      for (const std::string& platform : Split(platform_tag, '.')) {
        tags.push_back(fmt::format("{}-{}-{}", python, abi, platform));
      }
    }
  }
  return tags;
}

std::int64_t SourceDateEpoch(const Environment& env) {
  const std::string text(Trim(Lookup(env, "SOURCE_DATE_EPOCH")));
  std::int64_t time = 315532800;
  if (text.empty()) return time;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), time);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw InputError(fmt::format("SOURCE_DATE_EPOCH is '{}', which is not a whole number", text),
                     "set it to seconds since 1970, as `date +%s` prints them");
  }
  return time;
}

Wheel Wheel::Open(const fs::path& path) {
  Wheel wheel;
  wheel.origin_ = path;
  wheel.archive_ = std::make_shared<const MappedFile>(path);
  for (const ZipEntry& entry : ReadZip(wheel.archive_->bytes(), wheel.origin_)) {
    // Installers write a link's target as the content of a plain file.
    if (!S_ISDIR(entry.mode)) wheel.members_[entry.name] = {entry, (entry.mode & 0111) != 0};
  }
  wheel.FindDistInfo();
  if (const std::optional<WheelName> name = WheelName::Parse(path.filename().string())) {
    wheel.name_ = *name;
  } else {
    wheel.NameFromMetadata();
  }
  return wheel;
}

Wheel Wheel::FromFolder(const fs::path& root) {
  Wheel wheel;
  wheel.origin_ = root;
  for (const fs::path& file : ListFiles(root)) {
    if (!fs::is_directory(root / file)) {
      wheel.PutFile(file, root / file);
      continue;
    }
    for (const fs::path& linked : ListFiles(root / file)) {
      wheel.PutFile(file / linked, root / file / linked);
    }
  }
  wheel.FindDistInfo();
  wheel.NameFromMetadata();
  return wheel;
}

void Wheel::FindDistInfo() {
  std::set<std::string> folders;
  for (const auto& [file, member] : members_) {
    const std::string top = file.substr(0, file.find('/'));
    if (top.ends_with(kDistInfoEnding)) folders.insert(top);
  }
  if (folders.size() != 1) {
    throw InputError(fmt::format("{}: not a wheel: it has {} .dist-info folders instead of one",
                                 origin_, folders.size()),
                     kNotAWheelHint);
  }
  dist_info_ = *folders.begin();
  Find(dist_info_ + "/METADATA");
  Find(dist_info_ + "/WHEEL");
}

void Wheel::NameFromMetadata() {
  const Metadata metadata = ReadMetadata(), about(Read(dist_info_ + "/WHEEL"));
  std::set<std::string> parts[3];
  for (const std::string& tag : about.GetAll("Tag")) {
    const Strings fields = Split(tag, '-');
    for (std::size_t at = 0; at < 3 && fields.size() == 3; ++at) parts[at].insert(fields[at]);
  }
  const auto joined = [&](int at) {
    return FileNamePart(Join({parts[at].begin(), parts[at].end()}, "."));
  };
  name_ = {FileNamePart(NormalizeName(metadata.Get("Name"))),
           FileNamePart(metadata.Get("Version")),
           FileNamePart(about.Get("Build")),
           joined(0),
           joined(1),
           joined(2)};
  if (!WheelName::Parse(name_.FileName())) {
    throw InputError(fmt::format("{}: {} lacks a Name, a Version or a Tag", origin_, dist_info_),
                     kNotAWheelHint);
  }
}

const Wheel::Member& Wheel::Find(const std::string& file) const {
  const auto found = members_.find(file);
  if (found == members_.end()) {
    throw InputError(fmt::format("{}: the wheel has no {}", origin_, file), kNotAWheelHint);
  }
  return found->second;
}

Strings Wheel::Files() const {
  Strings files;
  for (const auto& [file, member] : members_) files.push_back(file);
  return files;
}

std::string Wheel::InstalledPath(const std::string& file) const {
  const std::size_t slash = file.find('/');
  if (slash == std::string::npos || !std::string_view(file).substr(0, slash).ends_with(".data")) {
    return file;
  }
  const std::string_view rest = std::string_view(file).substr(slash + 1);
  if (!rest.starts_with("purelib/") && !rest.starts_with("platlib/")) return "";
  return std::string(rest.substr(rest.find('/') + 1));
}

MappedFile Wheel::Map(const std::string& file) const {
  const auto& content = Find(file).content;
  if (const auto* entry = std::get_if<ZipEntry>(&content)) return Inflate(*entry, origin_);
  if (const auto* path = std::get_if<fs::path>(&content)) return MappedFile(*path);
  const auto& bytes = std::get<std::string>(content);
  MappedFile copy = MappedFile::Scratch(bytes.size());
  std::ranges::copy(bytes, copy.data());
  return copy;
}

std::string Wheel::Peek(const std::string& file, std::size_t count) const {
  const auto* entry = std::get_if<ZipEntry>(&Find(file).content);
  return entry != nullptr ? package::Peek(*entry, count)
                          : std::string(Map(file).bytes().substr(0, count));
}

std::uint64_t Wheel::Size(const std::string& file) const {
  const auto* entry = std::get_if<ZipEntry>(&Find(file).content);
  return entry != nullptr ? entry->size : Map(file).bytes().size();
}

void Wheel::Unpack(const fs::path& folder) const {
  const Strings files = Files();
  ParallelFor(files.size(), [&](std::size_t index) {
    const std::string& file = files[index];
    const std::string path = InstalledPath(file);
    if (!path.empty()) WriteFile(folder / path, Map(file).bytes(), Find(file).executable);
  });
}

void Wheel::Put(const std::string& file, std::string bytes, bool executable) {
  members_[SafeMemberName(file, origin_)] = {std::move(bytes), executable};
}

void Wheel::PutFile(const std::string& file, const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) ThrowSystemError("cannot read " + path.string());
  members_[SafeMemberName(file, origin_)] = {path, (status.st_mode & 0111) != 0};
}

void Wheel::AddMetadataFile(const std::string& name, std::string bytes) {
  Put(dist_info_ + "/" + name, std::move(bytes));
}

void Wheel::WriteMetadata(const Metadata& metadata) {
  AddMetadataFile("METADATA", metadata.Text());
}

void Wheel::SetVersion(const std::string& version) {
  const std::string old_stem = dist_info_.substr(0, dist_info_.size() - kDistInfoEnding.size());
  name_.version = FileNamePart(version);
  const std::string stem = name_.distribution + "-" + name_.version;
  for (const std::string& file : Files()) {
    if (!file.starts_with(dist_info_ + "/") && !file.starts_with(old_stem + ".data/")) continue;
    auto member = members_.extract(file);
    member.key().replace(0, old_stem.size(), stem);
    members_.insert(std::move(member));
  }
  dist_info_ = stem + std::string(kDistInfoEnding);
  Metadata metadata = ReadMetadata();
  metadata.Set("Version", {version});
  WriteMetadata(metadata);
}

void Wheel::Retag(const std::string& python_tag, const std::string& abi_tag,
                  const std::string& platform_tag) {
  if (!python_tag.empty()) name_.python_tag = python_tag;
  if (!abi_tag.empty()) name_.abi_tag = abi_tag;
  if (!platform_tag.empty()) name_.platform_tag = platform_tag;
  Metadata about(Read(dist_info_ + "/WHEEL"));
  about.Set("Tag", name_.Tags());
  AddMetadataFile("WHEEL", about.Text());
}

fs::path Wheel::Write(const fs::path& folder, std::int64_t unix_time) const {
  const std::string record = dist_info_ + "/RECORD";
  Strings files = Files();
  // Signatures of the old RECORD would no longer hold.
  for (const char* ending : {"", ".jws", ".p7s"}) std::erase(files, record + ending);
  std::stable_partition(files.begin(), files.end(), [&](const std::string& file) {
    return !file.starts_with(dist_info_ + "/");
  });

  std::vector<PackedEntry> packed(files.size());
  std::vector<RecordRow> rows(files.size());
  ParallelFor(files.size(), [&](std::size_t index) {
    const std::string& file = files[index];
    const Member& member = Find(file);
    const MappedFile content = Map(file);
    const std::uint32_t mode = S_IFREG | (member.executable ? 0755 : 0644);
    rows[index] = {file, RecordHash(HashBytes(content.bytes())),
                   std::to_string(content.bytes().size())};
    const auto* old = std::get_if<ZipEntry>(&member.content);
    if (old != nullptr && old->deflated) {
      packed[index].entry = {file, mode, true, old->crc, old->size, old->stored};
    } else {
      packed[index] = Deflate(file, mode, content.bytes());
    }
  });
  rows.push_back({.path = record});
  packed.push_back(Deflate(record, S_IFREG | 0644, FormatRecord(rows)));

  std::vector<ZipEntry> entries;
  for (const PackedEntry& member : packed) entries.push_back(member.entry);
  fs::path path = folder / name_.FileName();
  WriteZip(path, entries, unix_time);
  return path;
}

}  // namespace kiln::package
