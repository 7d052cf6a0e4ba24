#pragma once

#include <future>
#include <map>
#include <mutex>

namespace kiln {

// Computes each value once, however many threads ask for it. An exception is remembered too.
template <typename Key, typename Value>
class Memo {
 public:
  template <typename Function>
  const Value& Get(const Key& key, Function compute) {
    std::unique_lock lock(mutex_);
    const auto [entry, is_new] = values_.try_emplace(key);
    if (is_new) entry->second = std::async(std::launch::deferred, std::move(compute)).share();
    const std::shared_future<Value> value = entry->second;
    lock.unlock();
    return value.get();  // The first to wait runs it. `values_` keeps the result alive.
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::shared_future<Value>> values_;
};

}  // namespace kiln
