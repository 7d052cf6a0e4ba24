#include "store/file_memo.h"

namespace kiln::store {

FileFacts LookAt(Store& store, const fs::path& path) {
  if (const std::optional<Digest> digest = store.FileDigest(path)) return {true, false, digest};
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  return {fs::exists(status), fs::is_directory(status)};
}

void FileMemo::Refresh() {
  const std::lock_guard lock(mutex_);
  if (watch_ && watch_->TakeChange()) looks_.clear();
  // Watching costs more than one look, so a lone command does without.
  if (lifetime_ == kUntilChanged && ++commands_ == 2) watch_.emplace();
}

FileFacts FileMemo::LookAt(const fs::path& path) {
  std::unique_lock lock(mutex_);
  auto look = looks_.find(path.native());
  if (look == looks_.end()) {
    if (lifetime_ == kUntilChanged && !(watch_ && watch_->Add(path.native()))) {
      lock.unlock();
      return store::LookAt(store_, path);
    }
    const auto first_look = [this, path] { return store::LookAt(store_, path); };
    look = looks_.emplace(path.native(), std::async(std::launch::deferred, first_look)).first;
  }
  const std::shared_future<FileFacts> facts = look->second;
  lock.unlock();
  return facts.get();
}

}  // namespace kiln::store
