#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"

namespace kiln::binary {

// A file that is cut short or does not follow its format.
class FormatError : public InputError {
 public:
  // Reads "<file>: <problem>".
  FormatError(std::string_view file, std::string_view problem);
};

// A cursor over untrusted bytes. Every read is checked and throws FormatError, so the readers built
// on it never index memory themselves. It owns neither the bytes nor the names.
class Reader {
 public:
  // `file` and `part` ("the symbol table") are for messages.
  Reader(std::string_view bytes, std::string_view file, std::string_view part = "the file")
      : bytes_(bytes), file_(file), part_(part) {}

  // Both are inherited by slices.
  void set_big_endian(bool big_endian) { big_endian_ = big_endian; }
  void set_word_size(int bytes) { word_size_ = bytes; }
  int word_size() const { return word_size_; }

  std::string_view bytes() const { return bytes_; }
  std::uint64_t size() const { return bytes_.size(); }
  std::uint64_t position() const { return position_; }
  std::uint64_t remaining() const { return bytes_.size() - position_; }

  // Offsets count from the start, wherever the cursor is.
  Reader Slice(std::uint64_t offset, std::uint64_t size, std::string_view part) const;
  Reader Table(std::uint64_t offset, std::uint64_t count, std::uint64_t entry_size,
               std::string_view part) const;
  Reader At(std::uint64_t offset) const { return Reader(*this).Seek(offset); }
  std::string_view StringAt(std::uint64_t offset) const;  // Ends at a NUL, which must be there.

  Reader& Seek(std::uint64_t offset) {
    if (offset > bytes_.size()) FailCutShort();
    position_ = offset;
    return *this;
  }
  Reader& Skip(std::uint64_t count) {
    Take(count);
    return *this;
  }
  std::string_view Take(std::uint64_t count) {
    if (count > remaining()) FailCutShort();
    position_ += count;
    return {bytes_.data() + position_ - count, count};
  }
  std::uint8_t U8() { return Take(1)[0]; }
  std::uint16_t U16() { return Number<std::uint16_t>(); }
  std::uint32_t U32() { return Number<std::uint32_t>(); }
  std::uint64_t U64() { return Number<std::uint64_t>(); }
  std::uint64_t Word() { return word_size_ == 8 ? U64() : U32(); }
  std::uint64_t Leb128();  // Unsigned.

  [[noreturn]] void Fail(std::string_view problem) const { throw FormatError(file_, problem); }

 private:
  template <class T>
  T Number() {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    std::uint64_t value = 0;
    std::memcpy(&value, Take(sizeof(T)).data(), sizeof(T));
    return big_endian_ ? __builtin_bswap64(value) >> (64 - 8 * sizeof(T)) : value;
  }
  [[noreturn]] void FailCutShort() const;

  std::string_view bytes_;
  std::string_view file_;
  std::string_view part_;
  std::uint64_t position_ = 0;
  int word_size_ = 8;
  bool big_endian_ = false;
};

}  // namespace kiln::binary
