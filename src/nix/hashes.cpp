#include "nix/hashes.h"

#include <fmt/format.h>
#include <nettle/base16.h>
#include <nettle/base64.h>
#include <nettle/nettle-meta.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/interrupt.h"

namespace kiln::nix {
namespace {

constexpr std::string_view kBase32Digits = "0123456789abcdfghijklmnpqrsvwxyz";

const std::uint8_t* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}
std::uint8_t* Writable(std::string& bytes) { return reinterpret_cast<std::uint8_t*>(bytes.data()); }

const nettle_hash& FindAlgorithm(std::string_view name) {
  for (const nettle_hash* known : {&nettle_md5, &nettle_sha1, &nettle_sha256, &nettle_sha512}) {
    if (name == known->name) return *known;
  }
  throw InputError(fmt::format("unknown hash algorithm '{}'", name),
                   "use sha256, sha512, sha1 or md5");
}

class HashStream {
 public:
  explicit HashStream(std::string_view algorithm)
      : algorithm_(FindAlgorithm(algorithm)), state_(algorithm_.context_size / 8 + 1) {
    algorithm_.init(state_.data());
  }
  void Write(std::string_view bytes) {
    algorithm_.update(state_.data(), bytes.size(), Unsigned(bytes));
  }
  void WriteContent(const fs::path& file) {
    ReadInChunks(file, [&](std::string_view chunk) { Write(chunk); });
  }
  Hash Finish() {
    Hash hash{algorithm_.name, std::string(algorithm_.digest_size, '\0')};
    algorithm_.digest(state_.data(), hash.bytes.size(), Writable(hash.bytes));
    return hash;
  }

 private:
  const nettle_hash& algorithm_;
  std::vector<std::uint64_t> state_;
};

// In a NAR each word is a 64-bit little-endian length, the bytes, and zeros up to a multiple of 8.
void WriteLength(HashStream& nar, std::uint64_t length) {
  std::string bytes;
  for (int i = 0; i < 8; ++i) bytes += static_cast<char>(length >> (8 * i));
  nar.Write(bytes);
}

void WritePadding(HashStream& nar, std::uint64_t length) {
  nar.Write(std::string((8 - length % 8) % 8, '\0'));
}

void WriteWords(HashStream& nar, std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    WriteLength(nar, word.size());
    nar.Write(word);
    WritePadding(nar, word.size());
  }
}

void WriteNode(HashStream& nar, const fs::path& path) {
  ThrowIfInterrupted();
  const fs::file_status status = fs::symlink_status(path);
  WriteWords(nar, {"(", "type"});
  if (fs::is_symlink(status)) {
    WriteWords(nar, {"symlink", "target", fs::read_symlink(path).native()});
  } else if (fs::is_directory(status)) {
    WriteWords(nar, {"directory"});
    std::vector<std::string> names;
    for (const fs::path& entry : fs::directory_iterator(path)) names.push_back(entry.filename());
    std::ranges::sort(names);
    for (const std::string& name : names) {
      WriteWords(nar, {"entry", "(", "name", name, "node"});
      WriteNode(nar, path / name);
      WriteWords(nar, {")"});
    }
  } else {
    WriteWords(nar, {"regular"});
    if ((status.permissions() & fs::perms::owner_exec) != fs::perms::none) {
      WriteWords(nar, {"executable", ""});
    }
    WriteWords(nar, {"contents"});
    const std::uint64_t size = fs::file_size(path);
    WriteLength(nar, size);
    nar.WriteContent(path);
    WritePadding(nar, size);
  }
  WriteWords(nar, {")"});
}

size_t Base32Length(size_t bytes) { return (bytes * 8 + 4) / 5; }

// The bytes are one little-endian number, written with its highest digit first.
std::optional<std::string> DecodeBase32(std::string_view text, size_t size) {
  std::string bytes(size, '\0');
  for (size_t bit = 0; bit < text.size() * 5; ++bit) {
    const size_t digit = kBase32Digits.find(text[text.size() - 1 - bit / 5]);
    if (digit == std::string_view::npos) return std::nullopt;
    if ((digit >> (bit % 5) & 1) == 0) continue;
    if (bit / 8 >= size) return std::nullopt;
    Writable(bytes)[bit / 8] |= 1 << (bit % 8);
  }
  return bytes;
}

std::optional<std::string> DecodeDigits(std::string_view text, size_t size) {
  if (text.size() == Base32Length(size)) return DecodeBase32(text, size);
  std::string bytes(text.size() + 1, '\0');
  size_t length = 0;
  int valid = 0;
  if (text.size() == 2 * size) {
    base16_decode_ctx decoder{};
    base16_decode_init(&decoder);
    valid = base16_decode_update(&decoder, &length, Writable(bytes), text.size(), text.data());
  } else {
    base64_decode_ctx decoder{};
    base64_decode_init(&decoder);
    valid = base64_decode_update(&decoder, &length, Writable(bytes), text.size(), text.data());
  }
  if (valid == 0 || length != size) return std::nullopt;
  return bytes.substr(0, size);
}

}  // namespace

Hash Hash::Parse(std::string_view text, std::string_view algorithm) {
  std::string_view digits = text;
  if (const size_t end = text.find_first_of("-:"); end != std::string_view::npos) {
    algorithm = text.substr(0, end);
    digits = text.substr(end + 1);
  }
  const std::optional<std::string> bytes =
      algorithm.empty() ? std::nullopt : DecodeDigits(digits, FindAlgorithm(algorithm).digest_size);
  if (!bytes) {
    throw InputError(fmt::format("'{}' is not a valid hash", text),
                     "write it as \"sha256-\" and 44 characters of base 64, or leave it empty to "
                     "be told the right one");
  }
  return {std::string(algorithm), *bytes};
}

std::string Hash::Hex() const {
  std::string text(BASE16_ENCODE_LENGTH(bytes.size()), '\0');
  base16_encode_update(text.data(), bytes.size(), Unsigned(bytes));
  return text;
}

std::string Hash::Base32() const {
  std::vector<size_t> digits(Base32Length(bytes.size()));
  for (size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    digits[bit / 5] |= (Unsigned(bytes)[bit / 8] >> (bit % 8) & 1U) << (bit % 5);
  }
  std::string text;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) text += kBase32Digits[*digit];
  return text;
}

std::string Hash::Sri() const {
  std::string text(BASE64_ENCODE_RAW_LENGTH(bytes.size()), '\0');
  base64_encode_raw(text.data(), bytes.size(), Unsigned(bytes));
  return algorithm + "-" + text;
}

Hash HashOf(std::string_view algorithm, std::string_view bytes) {
  HashStream stream(algorithm);
  stream.Write(bytes);
  return stream.Finish();
}

Hash HashOfFile(std::string_view algorithm, const fs::path& file) {
  HashStream stream(algorithm);
  stream.WriteContent(file);
  return stream.Finish();
}

Hash HashOfTree(std::string_view algorithm, const fs::path& root) {
  HashStream nar(algorithm);
  WriteWords(nar, {"nix-archive-1"});
  WriteNode(nar, root);
  return nar.Finish();
}

std::string OutputPlaceholder(std::string_view output) {
  return "/" + HashOf("sha256", fmt::format("nix-output:{}", output)).Base32();
}

}  // namespace kiln::nix
