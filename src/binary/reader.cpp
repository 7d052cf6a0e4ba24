#include "binary/reader.h"

#include <fmt/core.h>

namespace kiln::binary {

FormatError::FormatError(std::string_view file, std::string_view problem)
    : InputError(fmt::format("{}: {}", file, problem),
                 "the file is damaged or incomplete; download, copy or build it again") {}

Reader Reader::Slice(std::uint64_t offset, std::uint64_t size, std::string_view part) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset) {
    Fail(fmt::format("cut short: {} needs {} bytes at offset {}, but {} has only {}", part, size,
                     offset, part_, bytes_.size()));
  }
  Reader slice = *this;
  slice.bytes_ = bytes_.substr(offset, size);
  slice.part_ = part;
  slice.position_ = 0;
  return slice;
}

Reader Reader::Table(std::uint64_t offset, std::uint64_t count, std::uint64_t entry_size,
                     std::string_view part) const {
  std::uint64_t size = 0;
  if (__builtin_mul_overflow(count, entry_size, &size)) size = UINT64_MAX;
  return Slice(offset, size, part);
}

std::string_view Reader::StringAt(std::uint64_t offset) const {
  const std::size_t end = bytes_.find('\0', offset);
  if (end == std::string_view::npos) {
    Fail(fmt::format("the name at offset {} does not end within {}", offset, part_));
  }
  return bytes_.substr(offset, end - offset);
}

std::uint64_t Reader::Leb128() {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 70; shift += 7) {
    const std::uint8_t byte = U8();
    value |= static_cast<std::uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  Fail(fmt::format("a number in {} is too long", part_));
}

void Reader::FailCutShort() const {
  Fail(fmt::format("cut short: {} ends after {} bytes", part_, bytes_.size()));
}

}  // namespace kiln::binary
