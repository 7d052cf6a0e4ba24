// After a header with the version, each line is: start, end, mtime, output and the hash of its
// command in hexadecimal, between tabs. Ninja has no tool that prints such a hash, so its two
// functions are written out here. Should one be wrong, no entry matches and ninja builds again.
#include "shim/ninja_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <string_view>

namespace kiln::shim {
namespace {

// Up to eight bytes, the first of which is the lowest.
std::uint64_t WordAt(std::string_view text, std::size_t at) {
  std::uint64_t word = 0;
  std::memcpy(&word, text.data() + at, std::min(sizeof word, text.size() - at));
  return word;
}

// Up to ninja 1.12.
std::uint64_t MurmurHash64A(std::string_view text) {
  constexpr std::uint64_t kFactor = 0xc6a4a7935bd1e995;
  std::uint64_t hash = 0xdecafbaddecafbad ^ (text.size() * kFactor);
  for (std::size_t at = 0; at < text.size(); at += 8) {
    std::uint64_t word = WordAt(text, at);
    if (at + 8 <= text.size()) {
      word *= kFactor;
      word = (word ^ (word >> 47)) * kFactor;
    }
    hash = (hash ^ word) * kFactor;
  }
  hash = (hash ^ (hash >> 47)) * kFactor;
  return hash ^ (hash >> 47);
}

std::uint64_t HighHalf(__uint128_t product) { return static_cast<std::uint64_t>(product >> 64); }
std::uint64_t FoldedProduct(std::uint64_t a, std::uint64_t b) {
  return (a * b) ^ HighHalf(__uint128_t{a} * b);
}

// From ninja 1.13. Only for more than 16 bytes, as every compiler command has.
std::uint64_t Rapidhash(std::string_view text) {
  if (text.size() <= 16) return 0;
  constexpr std::array<std::uint64_t, 3> kSecret = {0x2d358dccaa6c78a5, 0x8bb84b93962eacc9,
                                                    0x4b33a62ed433d4a3};
  const auto absorb = [&](std::size_t at, std::uint64_t secret, std::uint64_t state) {
    return FoldedProduct(WordAt(text, at) ^ secret, WordAt(text, at + 8) ^ state);
  };
  std::uint64_t state = 0xbdd89aa982704029;
  state ^= FoldedProduct(state ^ kSecret[0], kSecret[1]) ^ text.size();
  std::array<std::uint64_t, 3> lanes = {state, state, state};
  std::size_t at = 0;
  for (; text.size() > 48 && text.size() - at >= 48; at += 48) {
    for (std::size_t i = 0; i < 3; ++i) lanes[i] = absorb(at + 16 * i, kSecret[i], lanes[i]);
  }
  state = lanes[0] ^ lanes[1] ^ lanes[2];
  if (text.size() - at > 16) state = absorb(at, kSecret[2], state ^ kSecret[1]);
  if (text.size() - at > 32) state = absorb(at + 16, kSecret[2], state);
  const std::uint64_t a = WordAt(text, text.size() - 16) ^ kSecret[1];
  const std::uint64_t b = WordAt(text, text.size() - 8) ^ state;
  return FoldedProduct((a * b) ^ kSecret[0] ^ text.size(),
                       HighHalf(__uint128_t{a} * b) ^ kSecret[1]);
}

}  // namespace

std::string WithCommandsReplaced(const std::string& log, const Strings& from, const Strings& to) {
  if (from.size() != to.size()) return log;
  std::map<std::string, std::string> hashes;
  for (const auto hash : {MurmurHash64A, Rapidhash}) {
    for (std::size_t i = 0; i < from.size(); ++i) {
      hashes[fmt::format("{:x}", hash(from[i]))] = fmt::format("{:x}", hash(to[i]));
    }
  }
  Strings lines = Split(log, '\n');
  for (std::string& line : lines) {
    const std::size_t field = line.rfind('\t') + 1;
    const auto found = hashes.find(line.substr(field));
    if (found != hashes.end()) line.replace(field, std::string::npos, found->second);
  }
  return Join(lines, "\n");
}

}  // namespace kiln::shim
