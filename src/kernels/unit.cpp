#include "kernels/unit.h"

#include <fmt/core.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <memory>
#include <numeric>

#include "base/error.h"
#include "store/fields.h"
#include "toolchain/arch.h"

namespace kiln::kernels {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kUnitMagic = "KILNUNIT";
constexpr std::string_view kUnitFormat = "1";
constexpr std::size_t kUnitHeaderBytes = 24;
constexpr std::uint64_t kLargestTexts = std::uint64_t{2} << 30;

// The texts of a source's architectures are nearly equal, and a window of 128 MiB sees that.
std::string CompressTexts(const std::string& texts) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 9);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_enableLongDistanceMatching, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog, 27);
  std::string frame(ZSTD_compressBound(texts.size()), '\0');
  const std::size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), texts.data(), texts.size());
  if (ZSTD_isError(size) != 0) throw Error(fmt::format("zstd: {}", ZSTD_getErrorName(size)));
  frame.resize(size);
  return frame;
}

[[noreturn]] void ThrowDamagedUnit(const std::string& file) {
  throw binary::FormatError(file, "the text of its waiting kernels is damaged");
}

class IndexReader {
 public:
  explicit IndexReader(const std::string& file) : file_(file) {}

  Unit Read(std::string_view index) const {
    const Strings fields = Fields(index);
    if (!fields.empty() && fields[0] != kUnitFormat) {
      throw binary::FormatError(file_, "its waiting kernels need a newer torchkiln");
    }
    if (fields.size() != 7) ThrowDamagedUnit(file_);
    Unit unit{fields[1], fields[2], fields[3], Fields(fields[4])};
    for (const std::string& packed : Fields(fields[5])) {
      const Strings kernel = Fields(packed, 3);
      unit.kernels.push_back({kernel[0], Number(kernel[1]), kernel[2] == "ready"});
    }
    for (const std::string& packed : Fields(fields[6])) {
      const Strings text = Fields(packed, 5);
      const std::optional<Digest> digest = Digest::FromHex(text[3]);
      if (!digest || Number(text[4]) > kLargestTexts) ThrowDamagedUnit(file_);
      unit.texts.push_back({text[0], Fields(text[1]), Fields(text[2]), *digest, Number(text[4])});
    }
    return unit;
  }

 private:
  Strings Fields(std::string_view packed, std::size_t count = 0) const {
    std::optional<Strings> fields = store::UnpackFields(packed);
    if (!fields || (count != 0 && fields->size() != count)) ThrowDamagedUnit(file_);
    return std::move(*fields);
  }

  std::uint64_t Number(const std::string& digits) const {
    std::uint64_t number = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, number).ptr != end) ThrowDamagedUnit(file_);
    return number;
  }

  const std::string& file_;
};

}  // namespace

std::string Unit::Text(const UnitText& text) const {
  std::uint64_t offset = 0, total = 0;
  for (const UnitText& other : texts) {
    if (&other == &text) offset = total;
    total += other.size;
  }
  const std::size_t frame_size = ZSTD_findFrameCompressedSize(frame.data(), frame.size());
  if (total > kLargestTexts || ZSTD_isError(frame_size) != 0) ThrowDamagedUnit(source);
  std::string all(total, '\0');
  if (ZSTD_decompress(all.data(), total, frame.data(), frame_size) != total) {
    ThrowDamagedUnit(source);
  }
  std::string wanted = all.substr(offset, text.size);
  if (HashBytes(wanted) != text.digest) ThrowDamagedUnit(source);
  return wanted;
}

std::string WriteUnit(Unit unit, const Strings& texts) {
  Strings kernels, described;
  for (const Instance& kernel : unit.kernels) {
    kernels.push_back(store::PackFields(
        {kernel.name, std::to_string(kernel.id), kernel.ready ? "ready" : "waiting"}));
  }
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const UnitText& text = unit.texts.at(i);
    described.push_back(
        store::PackFields({text.arch, store::PackFields(text.cicc), store::PackFields(text.targets),
                           HashBytes(texts[i]).Hex(), std::to_string(texts[i].size())}));
  }
  const std::string index = store::PackFields(
      {std::string(kUnitFormat), unit.source, unit.compiler, unit.module_id,
       store::PackFields(unit.ptxas), store::PackFields(kernels), store::PackFields(described)});
  std::string bytes = std::string(kUnitMagic) + std::string(16, '\0') + index;
  bytes += CompressTexts(Join(texts, ""));
  bytes.resize((bytes.size() + 7) / 8 * 8);
  const std::uint64_t sizes[] = {bytes.size(), index.size()};
  std::memcpy(bytes.data() + kUnitMagic.size(), sizes, sizeof sizes);
  return bytes;
}

std::vector<Unit> ReadUnits(std::string_view section, const std::string& file) {
  std::vector<Unit> units;
  // Linkers may pad between them.
  for (std::size_t at = 0; (at = section.find_first_not_of('\0', at)) != std::string_view::npos;) {
    const std::string_view rest = section.substr(at);
    if (!rest.starts_with(kUnitMagic) || rest.size() < kUnitHeaderBytes) ThrowDamagedUnit(file);
    std::uint64_t sizes[2];
    std::memcpy(sizes, rest.data() + kUnitMagic.size(), sizeof sizes);
    const auto [size, index_size] = sizes;
    if (size > rest.size() || size < kUnitHeaderBytes || index_size > size - kUnitHeaderBytes) {
      ThrowDamagedUnit(file);
    }
    Unit& unit =
        units.emplace_back(IndexReader(file).Read(rest.substr(kUnitHeaderBytes, index_size)));
    unit.frame = rest.substr(0, size).substr(kUnitHeaderBytes + index_size);
    at += size;
  }
  return units;
}

std::vector<Unit> ReadUnits(const binary::ElfFile& file) {
  const binary::Section* section = file.FindSection(kUnitSection);
  return section == nullptr ? std::vector<Unit>() : ReadUnits(section->bytes, file.name());
}

std::optional<Target> ChooseTarget(const Unit& unit, int gpu) {
  std::optional<Target> best;
  std::pair<bool, toolchain::CudaArch> best_rank;
  const auto consider = [&](const UnitText& text, const std::string& name, bool is_machine_code) {
    const std::optional<toolchain::CudaArch> arch = toolchain::ParseCudaArch(name);
    if (!arch || arch->number > gpu || (arch->suffix == 'a' && arch->number != gpu)) return;
    if ((is_machine_code || arch->suffix != 0) && arch->Major() != gpu / 10) return;
    if (best && std::pair(is_machine_code, *arch) <= best_rank) return;
    best_rank = {is_machine_code, *arch};
    const toolchain::CudaArch own{gpu, arch->suffix};
    best = {&text, is_machine_code ? name : "sm_" + own.Code(), is_machine_code};
  };
  for (const UnitText& text : unit.texts) {
    consider(text, text.arch, false);
    for (const std::string& name : text.targets) {
      if (name.starts_with("sm_")) consider(text, name, true);
    }
  }
  return best;
}

}  // namespace kiln::kernels
