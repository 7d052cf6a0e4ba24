#include "store/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "store/digest_memo.h"
#include "store/entry.h"
#include "store/remote.h"
#include "store/upkeep.h"
#include "store/workspace.h"

namespace kiln::store {
namespace {

constexpr std::string_view kMemoFile = "file-digests-1";
// How much a long build writes between looks at the size limit.
constexpr std::uint64_t kGrowthBatchBytes = 256 << 20;
constexpr std::uint64_t kScratchFloorBytes = 256 << 20;

// An entry's mtime says when it was last used, to ten minutes, so most reads write nothing.
void MarkUsed(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && std::abs(std::time(nullptr) - status.st_mtime) > 600) {
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  }
}

bool HasRoomToWork(const fs::path& folder) {
  struct statvfs disk {};
  return statvfs(folder.c_str(), &disk) != 0 || disk.f_bavail * disk.f_frsize > kScratchFloorBytes;
}

// For when the store has no room. The name is predictable, so that a later run can sweep it.
fs::path SpareWorkspaces() {
  fs::path folder = Absolute(fs::temp_directory_path() / fmt::format("torchkiln-{}", getuid()));
  mkdir(folder.c_str(), 0700);
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0) ThrowSystemError("cannot create " + folder.string());
  if (!S_ISDIR(status.st_mode) || status.st_uid != getuid()) {
    throw Error(folder.string() + " belongs to another user", "set TMPDIR to a folder of your own");
  }
  return folder;
}

}  // namespace

struct Store::State {
  State(const fs::path& root, const StoreOptions& options)
      : root(Absolute(root)), limit_bytes(options.size_limit_bytes), memo(this->root / kMemoFile) {
    if (options.remote) remote.emplace(options.remote, this->root, options.remote_read_only);
    Workspace::Sweep(this->root / kWorkspacesFolder);
  }

  const fs::path root;
  const std::uint64_t limit_bytes;
  DigestMemo memo;
  std::atomic<bool> warned = false;
  std::atomic<std::uint64_t> partial_count = 0;
  std::atomic<std::uint64_t> unreported_bytes = 0;
  std::mutex workspace_mutex;
  std::optional<Workspace> workspace;
  std::optional<Workspace> spare_workspace;
  std::optional<Remote> remote;

  const fs::path& OwnFolder() {
    const std::lock_guard lock(workspace_mutex);
    if (!workspace) workspace.emplace(root / kWorkspacesFolder);
    return workspace->path();
  }

  void WarnOnce(const Error& error) {
    if (warned.exchange(true)) return;
    log::Warn(fmt::format("results are not being cached in {}: {}", root.string(), error.what()),
              "free some space or mend the permissions, or set TORCHKILN_CACHE to another folder");
  }

  // Writes in our own folder first, so that a kill leaves nothing among the entries.
  bool Publish(const fs::path& path, std::string_view bytes) {
    fs::path partial;
    try {
      partial = OwnFolder() / fmt::format("partial-{}", ++partial_count);
      WriteFile(partial, bytes);
      // On ext4 a rename over a file waits for the disk, which a cache has no need of.
      if (renameat2(AT_FDCWD, partial.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0) {
        RemoveTree(partial);
        return true;
      }
      if (rename(partial.c_str(), path.c_str()) == 0) return true;
      MakeDirectories(path.parent_path());
      if (rename(partial.c_str(), path.c_str()) == 0) return true;
      ThrowSystemError("cannot write " + path.string());
    } catch (const Error& error) {
      unlink(partial.c_str());
      WarnOnce(error);
      return false;
    }
  }

  void ReportGrowth() {
    const std::uint64_t bytes = unreported_bytes.exchange(0);
    try {
      if (bytes > 0) NoteGrowth(root, bytes, limit_bytes);
    } catch (const Error& error) {
      WarnOnce(error);
    }
  }

  bool WriteLocal(const EntryName& name, std::string_view file) {
    if (!Publish(root / name.Path(), file)) return false;
    if ((unreported_bytes += DiskBytes(file.size())) > kGrowthBatchBytes) ReportGrowth();
    return true;
  }

  std::optional<std::string> ReadLocal(const EntryName& name) const {
    const fs::path path = root / name.Path();
    const std::optional<std::string> file = TryReadFile(path);
    if (!file) return std::nullopt;
    std::optional<std::string> content = DecodeEntry(name, *file);
    if (content) {
      MarkUsed(path);
    } else {
      log::Detail(fmt::format("{} is damaged and will be made again", path.string()));
      unlink(path.c_str());
    }
    return content;
  }

  void Put(const EntryName& name, bool shared, std::string_view content) {
    if (content.size() > kMaxEntryBytes) return;
    std::string file = EncodeEntry(name, content);
    const bool stored = WriteLocal(name, file);
    if (shared && remote) remote->Send(name, stored ? "" : std::move(file));
  }

  // What is only here is offered too, so that a warm store fills a new remote cache.
  std::optional<std::string> GetHere(const EntryName& name, bool shared) {
    std::optional<std::string> content = ReadLocal(name);
    if (content && shared && remote) remote->Offer(name);
    return content;
  }

  std::optional<std::string> Get(const EntryName& name, bool shared) {
    std::optional<std::string> content = GetHere(name, shared);
    if (content || !shared || !remote) return content;
    std::optional<Remote::Fetched> fetched = remote->Fetch(name);
    if (!fetched) return std::nullopt;
    WriteLocal(name, fetched->file);
    return std::move(fetched->content);
  }
};

fs::path DefaultRoot(const Environment& env) {
  if (const std::string named = Lookup(env, "TORCHKILN_CACHE"); !named.empty()) {
    return Absolute(named);
  }
  if (const fs::path caches = Lookup(env, "XDG_CACHE_HOME"); caches.is_absolute()) {
    return caches / "torchkiln";
  }
  const fs::path home = Lookup(env, "HOME");
  return home.is_absolute() ? home / ".cache/torchkiln" : SpareWorkspaces() / "cache";
}

std::uint64_t SizeLimit(const Environment& env) {
  const std::string text = Lookup(env, "TORCHKILN_CACHE_SIZE");
  try {
    return text.empty() ? StoreOptions().size_limit_bytes : ParseSize(text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("TORCHKILN_CACHE_SIZE: {}", error.what()), error.hint());
  }
}

Store::Store(const fs::path& root, const StoreOptions& options)
    : state_(std::make_unique<State>(root, options)) {}

Store::~Store() {
  state_->remote.reset();  // Its uploads read entries that a trim could remove.
  try {
    if (const auto memo = state_->memo.Serialize()) state_->Publish(root() / kMemoFile, *memo);
    state_->ReportGrowth();
  } catch (const Interrupted&) {
    return;  // Both are only hints.
  }
}

const fs::path& Store::root() const { return state_->root; }

Digest Store::PutBlob(std::string_view bytes) {
  const Digest digest = HashBytes(bytes);
  PutBlob(digest, bytes);
  return digest;
}

void Store::PutBlob(const Digest& digest, std::string_view bytes) {
  const EntryName name{std::string(kBlobTable), digest};
  if (!state_->GetHere(name, true)) state_->Put(name, true, bytes);
}

std::optional<std::string> Store::GetBlob(const Digest& digest) {
  return state_->Get({std::string(kBlobTable), digest}, true);
}

Digest Store::PutPrivateBlob(std::string_view bytes) {
  const EntryName name{std::string(kBlobTable), HashBytes(bytes)};
  if (!state_->ReadLocal(name)) state_->Put(name, false, bytes);
  return name.key;
}

std::optional<std::string> Store::GetPrivateBlob(const Digest& digest) {
  return state_->ReadLocal({std::string(kBlobTable), digest});
}

void Store::PutRecord(const Table& table, const Digest& key, std::string_view bytes) {
  state_->Put({std::string(table.name), key}, table.shared, bytes);
}

std::optional<std::string> Store::GetRecord(const Table& table, const Digest& key) {
  return state_->Get({std::string(table.name), key}, table.shared);
}

std::optional<Digest> Store::FileDigest(const fs::path& path) { return LookAt(path).digest; }

FileFacts Store::LookAt(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return {};
  return {true, S_ISDIR(status.st_mode),
          S_ISREG(status.st_mode) ? state_->memo.Get(path, status) : std::nullopt};
}

TempDir Store::MakeScratch() {
  try {
    const fs::path& folder = state_->OwnFolder();
    if (HasRoomToWork(folder)) return TempDir(folder, "");
  } catch (const Error& error) {
    state_->WarnOnce(error);
  }
  const std::lock_guard lock(state_->workspace_mutex);
  std::optional<Workspace>& spare = state_->spare_workspace;
  if (!spare) spare.emplace(SpareWorkspaces());
  return TempDir(spare->path(), "");
}

}  // namespace kiln::store
