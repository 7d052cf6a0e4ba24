#include "store/file_memo.h"

namespace kiln::store {

void FileMemo::Refresh() {
  const std::lock_guard lock(mutex_);
  if (watch_ && watch_->TakeChange()) {
    facts_.clear();
    links_.clear();
  }
  // Watching costs more than one look, so a lone command does without.
  if (lifetime_ == kUntilChanged && ++commands_ == 2) watch_.emplace();
}

template <typename Value, typename Function>
Value FileMemo::Share(Looks<Value>& looks, const std::string& path, Function look) {
  std::unique_lock lock(mutex_);
  auto known = looks.find(path);
  if (known == looks.end()) {
    if (lifetime_ == kUntilChanged && !(watch_ && watch_->Add(path))) {
      lock.unlock();
      return look();
    }
    known = looks.emplace(path, std::make_shared<Look<Value>>()).first;
  }
  const std::shared_ptr<Look<Value>> shared = known->second;
  lock.unlock();
  const std::lock_guard looking(shared->mutex);
  if (!shared->value) shared->value = look();
  return *shared->value;
}

FileFacts FileMemo::LookAt(const std::string& path) {
  return Share(facts_, path, [&] { return store_.LookAt(path); });
}

fs::path FileMemo::TargetOfLink(const std::string& path) {
  return Share(links_, path, [&] {
    std::error_code error;
    return fs::read_symlink(path, error);
  });
}

}  // namespace kiln::store
