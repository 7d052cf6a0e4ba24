#include "source/spec.h"

#include <fmt/core.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/error.h"
#include "source/git.h"

namespace kiln::source {
namespace {

// Those that pip knows, and SHA-3.
const nettle_hash* FindHash(std::string_view name) {
  for (const nettle_hash* known :
       {&nettle_md5, &nettle_sha1, &nettle_sha224, &nettle_sha256, &nettle_sha384, &nettle_sha512,
        &nettle_sha3_224, &nettle_sha3_256, &nettle_sha3_384, &nettle_sha3_512}) {
    if (name == known->name) return known;
  }
  return nullptr;
}

std::string HexOfHash(const nettle_hash& hash, std::string_view bytes) {
  std::vector<std::max_align_t> state(hash.context_size / sizeof(std::max_align_t) + 1);
  std::vector<std::uint8_t> digest(hash.digest_size);
  hash.init(state.data());
  hash.update(state.data(), bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
  hash.digest(state.data(), digest.size(), digest.data());
  std::string hex(BASE16_ENCODE_LENGTH(digest.size()), ' ');
  base16_encode_update(hex.data(), digest.size(), digest.data());
  return hex;
}

// Takes "#subdirectory=DIR&sha256=HEX&egg=NAME" off the end of the location.
void TakeFragment(SourceSpec& spec) {
  const std::size_t mark = spec.location.find('#');
  if (mark == std::string::npos) return;
  const Strings fields = SplitAny(spec.location.substr(mark + 1), "&#");
  spec.location.erase(mark);
  for (const std::string& field : fields) {
    const std::size_t equals = field.find('=');
    const std::string name = ToLower(field.substr(0, equals));
    if (equals == std::string::npos || name == "egg") continue;
    if (name == "subdirectory") {
      spec.subdirectory = field.substr(equals + 1);
    } else if (FindHash(name) != nullptr) {
      spec.hashes.push_back(ToLower(field));
    } else {
      throw InputError(fmt::format("{}: '{}' is no hash that can be checked", spec.Shown(), name),
                       "end the URL with #sha256=HEX, or with md5, sha1, sha224, sha384 or sha512");
    }
  }
  const fs::path& subdirectory = spec.subdirectory;
  if (!IsWithin(Absolute(subdirectory, "/project"), "/project") || subdirectory.is_absolute()) {
    throw InputError(fmt::format("the subdirectory '{}' leads outside", subdirectory.string()));
  }
}

}  // namespace

SourceSpec SourceSpec::Parse(const std::string& typed) {
  std::error_code error;
  if (fs::is_directory(typed, error)) return {kFolder, Absolute(typed)};
  if (fs::exists(typed, error)) {
    const fs::path path = Absolute(typed);
    const bool describes_folder =
        path.filename() == "setup.py" || path.filename() == "pyproject.toml";
    return describes_folder ? SourceSpec{kFolder, path.parent_path()} : SourceSpec{kArchive, path};
  }
  std::string url = typed;
  // "name @ URL"
  const std::size_t at = url.find('@');
  if (at < url.find_first_of(":/") && Contains(url, "://")) url = Trim(url.substr(at + 1));
  if (!Contains(url, "://") && !url.starts_with("git@")) return {kRequirement, typed};
  SourceSpec spec{kUrl, url};
  TakeFragment(spec);
  if (!spec.hashes.empty() && (url.starts_with("git+") || url.starts_with("git@"))) {
    throw InputError(spec.Shown() + " is a repository, which has no hash to check",
                     "name a commit instead, as in git+URL@COMMIT");
  }
  if (spec.hashes.empty() && GitSource::Parse(spec.location)) spec.kind = kGit;
  return spec;
}

std::string_view SourceSpec::KindName() const {
  switch (kind) {
    case kFolder: return "folder";
    case kArchive: return "sdist";
    case kGit: return "git";
    case kUrl: return "url";
    case kRequirement: break;
  }
  return "requirement";
}

bool SourceSpec::IsWheel() const {
  if (kind == kUrl) return Split(location, '?')[0].ends_with(".whl");
  return kind == kArchive && location.ends_with(".whl");
}

std::string SourceSpec::Shown() const { return WithoutCredentials(location); }

void SourceSpec::CheckHashes(std::string_view bytes) const {
  for (const std::string& hash : hashes) {
    const std::string name = hash.substr(0, hash.find('='));
    const std::string found = name + "=" + HexOfHash(*FindHash(name), bytes);
    if (found == hash) continue;
    throw InputError(fmt::format("{} does not have the {} hash that its URL states\n  stated: {}\n"
                                 "  found:  {}",
                                 Shown(), name, hash, found),
                     "if you trust this download, put its hash in the URL");
  }
}

}  // namespace kiln::source
