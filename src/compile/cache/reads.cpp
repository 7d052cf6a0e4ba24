#include "compile/cache/reads.h"

#include <unistd.h>

namespace kiln::compile {
namespace {

std::string Shortened(const Digest& digest) { return digest.Hex().substr(0, 32); }

}  // namespace

std::string FolderOf(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : std::string(path.substr(0, slash + (slash == 0)));
}

FileView::FileView(store::Store& store, const Request& request, store::FileMemo* memo)
    : store_(store), request_(request), memo_(memo) {
  if (memo != nullptr) memo->Refresh();
  if (!request.confinement) return;
  engine::SandboxView::LinkReader read_link;
  if (memo != nullptr)
    read_link = [memo](const fs::path& path) { return memo->TargetOfLink(path); };
  sandbox_.emplace(*request.confinement, std::move(read_link));
}

// Thousands of these make a hit, and most need no fs::path, which is slow to make.
store::FileFacts FileView::LookAt(std::string_view path) const {
  const bool is_plain = !sandbox_ && path.starts_with('/');
  const std::string located = is_plain ? std::string(path) : Locate(path).native();
  return memo_ != nullptr ? memo_->LookAt(located) : store_.LookAt(located);
}

fs::path FileView::Locate(std::string_view path) const {
  fs::path whole = path.starts_with('/') ? fs::path(path) : request_.cwd / path;
  return sandbox_ ? sandbox_->Locate(whole) : whole;
}

std::optional<std::string> FileView::Fingerprint(std::string_view path) const {
  const std::optional<Digest> digest = LookAt(path).digest;
  if (!digest) return std::nullopt;
  return Shortened(*digest);
}

std::optional<std::string> FileView::FingerprintOfListing(std::string_view path) const {
  if (!IsDirectory(path)) return std::nullopt;
  Hasher hasher;
  for (const fs::path& entry : ListFolder(Locate(path))) {
    if (entry.filename() != "__pycache__") hasher.Add(entry.filename().native());
  }
  return Shortened(hasher.Finish());
}

std::string FileView::FingerprintOfVariables(std::string_view names) const {
  Hasher hasher;
  for (const std::string& name : SplitAny(names, " ")) {
    if (request_.env.contains(name)) hasher.Add(name).Add(Lookup(request_.env, name));
  }
  return Shortened(hasher.Finish());
}

bool FileView::IsDirectory(std::string_view path) const {
  if (memo_ != nullptr) return LookAt(path).is_folder;
  std::error_code error;
  return fs::is_directory(Locate(path), error);
}

bool FileView::Exists(std::string_view path) const {
  if (memo_ != nullptr) return LookAt(path).exists;
  return access(Locate(path).c_str(), F_OK) == 0;
}

std::string FingerprintOfLinks(const FileView& files, const PathMap& map, const std::string& path) {
  const Root* root = map.RootOf(path);
  const fs::path base = root != nullptr         ? root->path
                        : path.starts_with('/') ? "/"
                                                : files.request().cwd;
  std::error_code error;
  const fs::path real = fs::canonical(files.Locate(path), error)
                            .lexically_relative(fs::canonical(files.Locate(base.native()), error));
  if (real == Absolute(path, base).lexically_relative(base)) return "";
  return HashBytes(real.native()).Hex().substr(0, 32);
}

std::optional<std::string> Read::Change(const FileView& files, const PathMap& map) const {
  const std::string real = map.Unmap(path);
  const auto unless = [&](bool holds, const char* change) {
    return holds ? std::nullopt : std::optional(real + change);
  };
  switch (kind) {
    case kNoFile: return unless(!files.Exists(real), " has appeared");
    case kNoFolder: return unless(!files.IsDirectory(real), " has appeared");
    case kPresent:
      return unless(files.Exists(real) && !files.Fingerprint(real) &&
                        FingerprintOfLinks(files, map, real) == fingerprint,
                    " has changed");
    case kListing: return unless(files.FingerprintOfListing(real) == fingerprint, " has changed");
    case kVariables:
      if (files.FingerprintOfVariables(path) == fingerprint) return std::nullopt;
      return "a variable that the compiler or its wrapper reads has changed";
    default:
      const std::optional<std::string> now = files.Fingerprint(real);
      return unless(now == fingerprint, now ? " has changed" : " is gone");
  }
}

std::string FormatReads(const std::vector<Read>& reads) {
  std::string text;
  for (const Read& read : reads) {
    text.append(1, read.kind).append(read.fingerprint).append(" ").append(read.path).append("\n");
  }
  return text;
}

std::optional<std::vector<Read>> ParseReads(std::string_view text) {
  std::vector<Read> reads;
  while (!text.empty()) {
    const std::size_t end = text.find('\n');
    const std::size_t space = text.find(' ');
    if (end == std::string_view::npos || space > end || !Contains("usoplnde", text.substr(0, 1))) {
      return std::nullopt;
    }
    reads.push_back({static_cast<Read::Kind>(text[0]), std::string(text.substr(1, space - 1)),
                     std::string(text.substr(space + 1, end - space - 1))});
    text.remove_prefix(end + 1);
  }
  return reads;
}

}  // namespace kiln::compile
