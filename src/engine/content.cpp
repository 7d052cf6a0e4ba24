#include "engine/content.h"

#include <utility>

namespace kiln::engine {
namespace {

constexpr std::uint64_t kLargestInMemory = 1024;
constexpr const char* kContentName = "content";

}  // namespace

Content Content::Of(std::string bytes) {
  Content content;
  content.digest_ = HashBytes(bytes);
  content.size_ = bytes.size();
  content.bytes_ = std::make_shared<const std::string>(std::move(bytes));
  return content;
}

Content Content::OnDisk(store::Store& store, std::string bytes) {
  return Of(std::move(bytes)).MovedToDisk(store);
}

Content Content::MovedToDisk(store::Store& store) const {
  if (folder_ || size_ <= kLargestInMemory) return *this;
  Content moved = *this;
  moved.folder_ = std::make_shared<const TempDir>(store.MakeScratch());
  WriteFile(*moved.folder_ / kContentName, *bytes_);
  moved.bytes_.reset();
  return moved;
}

std::string Content::Read() const {
  if (folder_) return ReadFile(*folder_ / kContentName);
  return bytes_ ? *bytes_ : "";
}

void Content::CopyTo(const fs::path& path) const { WriteFile(path, Read()); }

}  // namespace kiln::engine
