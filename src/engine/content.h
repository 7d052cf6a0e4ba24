#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "base/files.h"
#include "base/hash.h"
#include "store/store.h"

namespace kiln::engine {

// The content of a file that passes between nodes. Copies share it.
class Content {
 public:
  // In memory: for a few bytes, or for a moment.
  static Content Of(std::string bytes);
  // In the store's working folder, unless it is tiny, until the last copy is gone.
  static Content OnDisk(store::Store& store, std::string bytes);
  Content MovedToDisk(store::Store& store) const;

  const Digest& digest() const { return digest_; }
  std::uint64_t size() const { return size_; }
  std::string Read() const;
  void CopyTo(const fs::path& path) const;

 private:
  Digest digest_;
  std::uint64_t size_ = 0;
  std::shared_ptr<const std::string> bytes_;
  std::shared_ptr<const TempDir> folder_;
};

// By file name, without a folder.
using Files = std::map<std::string, Content>;

}  // namespace kiln::engine
