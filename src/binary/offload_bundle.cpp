// As Clang's manual gives it under "Clang Offload Bundler":
//
//   plain        magic, u64 count, then for each entry u64 offset, u64 size, u64 id size, id
//   compressed   "CCOB", u16 version, u16 method, total size (from version 2), unpacked size,
//                u64 hash, then a plain bundle; the sizes are u32 before version 3 and then u64
#include "binary/offload_bundle.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

namespace kiln::binary {
namespace {

constexpr std::string_view kBundleMagic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view kCompressedBundleMagic = "CCOB";
// The list of entries comes first, so that is all that is ever decompressed.
constexpr std::size_t kBundleListSize = 16 << 10;

// Reads the list of entries and returns the bundle's whole size.
std::uint64_t ReadBundleList(Reader reader, OffloadBundle& bundle) {
  if (reader.Take(kBundleMagic.size()) != kBundleMagic) reader.Fail("a GPU bundle is damaged");
  std::uint64_t end = 0;
  for (std::uint64_t count = reader.U64(); count != 0; --count) {
    const std::uint64_t offset = reader.U64(), size = reader.U64();
    const std::string_view id = reader.Take(reader.U64());
    end = std::max(end, offset + size);
    // "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"
    const std::size_t target = std::min(id.find("-gfx"), id.find("-amdgcnspirv"));
    if (target != std::string_view::npos) bundle.targets.emplace_back(id.substr(target + 1));
  }
  return std::max(end, reader.position());
}

std::string UnpackBundleList(std::string_view packed, bool zstd) {
  std::string bytes(kBundleListSize, '\0');
  if (zstd) {
    const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> state(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
    ZSTD_inBuffer in{packed.data(), packed.size(), 0};
    ZSTD_outBuffer out{bytes.data(), bytes.size(), 0};
    ZSTD_decompressStream(state.get(), &out, &in);
    return bytes.erase(out.pos);
  }
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.avail_in = std::min<std::size_t>(packed.size(), UINT32_MAX);
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = bytes.size();
  inflate(&stream, Z_SYNC_FLUSH);
  inflateEnd(&stream);
  return bytes.erase(bytes.size() - stream.avail_out);
}

std::uint64_t ReadCompressedBundle(Reader reader, std::string_view file, OffloadBundle& bundle) {
  const std::uint16_t version = reader.Skip(kCompressedBundleMagic.size()).U16();
  const bool zstd = reader.U16() == 1;
  reader.set_word_size(version >= 3 ? 8 : 4);
  const std::uint64_t total = version >= 2 ? reader.Word() : 0;
  const std::string_view packed =
      reader.Skip(reader.word_size() + 8).bytes().substr(reader.position());
  ReadBundleList(Reader(UnpackBundleList(packed, zstd), file, "a compressed GPU bundle"), bundle);
  return std::max(total, reader.position());
}

}  // namespace

std::vector<OffloadBundle> ReadOffloadBundles(std::string_view bytes, std::string_view file) {
  std::vector<OffloadBundle> bundles;
  const Reader all(bytes, file, "the GPU code");
  // Linkers pad between them.
  for (std::size_t at = 0; (at = bytes.find_first_of("_C", at)) != std::string_view::npos;) {
    const Reader rest = all.Slice(at, bytes.size() - at, "a GPU bundle");
    std::uint64_t size = 1;
    if (rest.bytes().starts_with(kBundleMagic)) {
      size = ReadBundleList(rest, bundles.emplace_back());
    } else if (rest.bytes().starts_with(kCompressedBundleMagic)) {
      size = ReadCompressedBundle(rest, file, bundles.emplace_back());
    }
    at += all.Slice(at, size, "a GPU bundle").size();
  }
  return bundles;
}

std::vector<OffloadBundle> ReadOffloadBundles(const ElfFile& file) {
  const Section* section = file.FindSection(".hip_fatbin");
  if (section == nullptr) return {};
  return ReadOffloadBundles(section->bytes, file.name());
}

}  // namespace kiln::binary
