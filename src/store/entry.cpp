#include "store/entry.h"

#include <fmt/core.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "base/error.h"

namespace kiln::store {
namespace {

// Level 1 shrinks compiler text about eightfold at several hundred MB/s.
constexpr int kZstdLevel = 1;
constexpr std::uint64_t kTrustedSizeBytes = 256 << 20;
constexpr std::size_t kSealBytes = sizeof(Digest::bytes);

std::string CompressFrame(std::string_view content) {
  // Left uninitialised, the pages that the frame does not reach cost no memory.
  const std::size_t bound = ZSTD_compressBound(content.size());
  const auto buffer = std::make_unique_for_overwrite<char[]>(bound);
  const std::size_t size =
      ZSTD_compress(buffer.get(), bound, content.data(), content.size(), kZstdLevel);
  if (ZSTD_isError(size) != 0) throw Error(fmt::format("zstd: {}", ZSTD_getErrorName(size)));
  return {buffer.get(), size};
}

// Grows the result as bytes arrive, since a damaged header may claim any size.
std::optional<std::string> DecompressFrame(std::string_view frame) {
  const std::uint64_t claimed = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (claimed > kMaxEntryBytes) return std::nullopt;  // Both error codes are larger too.
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  std::string content;
  content.reserve(std::min(claimed, kTrustedSizeBytes));
  ZSTD_inBuffer in{frame.data(), frame.size(), 0};
  for (std::size_t filled = 0;;) {
    content.resize(std::min<std::uint64_t>(claimed, filled + (32 << 20)));
    ZSTD_outBuffer out{content.data(), content.size(), filled};
    const std::size_t pending = ZSTD_decompressStream(context.get(), &out, &in);
    if (pending == 0 && in.pos == in.size && out.pos == claimed) return content;
    if (pending == 0 || ZSTD_isError(pending) != 0 || out.pos == filled) return std::nullopt;
    filled = out.pos;
  }
}

std::string Seal(const EntryName& name, std::string_view frame) {
  const Digest seal = Hasher().Add("record-1").Add(name.table).Add(name.key).Add(frame).Finish();
  return {seal.bytes.begin(), seal.bytes.end()};
}

}  // namespace

std::string EntryName::Path() const {
  const std::string hex = key.Hex();
  return fmt::format("{}/{}/{}", table, hex.substr(0, 2), hex);
}

std::string EncodeEntry(const EntryName& name, std::string_view content) {
  std::string frame = CompressFrame(content);
  if (!name.is_blob()) frame.insert(0, Seal(name, frame));
  return frame;
}

std::optional<std::string> DecodeEntry(const EntryName& name, std::string_view file) {
  if (name.is_blob()) {
    std::optional<std::string> content = DecompressFrame(file);
    if (content && HashBytes(*content) != name.key) return std::nullopt;
    return content;
  }
  if (file.size() < kSealBytes) return std::nullopt;
  const std::string_view frame = file.substr(kSealBytes);
  if (!file.starts_with(Seal(name, frame))) return std::nullopt;
  return DecompressFrame(frame);
}

}  // namespace kiln::store
