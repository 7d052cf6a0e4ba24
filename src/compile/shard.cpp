#include "compile/shard.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace kiln::compile {
namespace {

constexpr unsigned kMaxShards = 1024;

unsigned NumberOrZero(std::string_view text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? number : 0;
}

unsigned NumberFromKey(const Digest& key) {
  return (key.bytes[0] << 16U) | (key.bytes[1] << 8U) | key.bytes[2];
}

// Going by where CMake, Meson, autoconf and setup scripts put such files. Every job must get the
// true answers, or they would configure different builds.
bool TriesOutCompiler(const Request& request, const Invocation& invocation) {
  const fs::path output = Absolute(invocation.output, request.cwd);
  const fs::path source = Absolute(invocation.source, request.cwd);
  const std::string temporary = Lookup(request.env, "TMPDIR");
  if (!invocation.source.empty() && !temporary.empty() && IsWithin(source, temporary)) return true;
  return std::ranges::any_of(output, [](const fs::path& part) {
    return part == "CMakeScratch" || part == "CMakeTmp" || part == "meson-private" ||
           part.native().starts_with("CompilerId") || part.stem() == "conftest";
  });
}

}  // namespace

Shard::Shard(std::string_view text) {
  const Strings parts = Split(Trim(text), '/');
  const unsigned number = NumberOrZero(parts.front());
  count_ = parts.size() == 2 ? NumberOrZero(parts.back()) : 0;
  if (number == 0 || number > count_ || count_ > kMaxShards) {
    throw InputError(
        fmt::format("--shard: '{}' is not K/N", text),
        fmt::format("write it like 2/3, with K from 1 to N, and N up to {}", kMaxShards));
  }
  index_ = number - 1;
}

void Shard::Deal(std::vector<std::pair<double, Digest>> seconds_and_keys) {
  if (seconds_and_keys.empty()) return;
  std::ranges::sort(seconds_and_keys, std::greater());
  // So that one job does not get the longest source of every variant.
  unsigned turn = NumberFromKey(seconds_and_keys[0].second);
  const std::lock_guard lock(mutex_);
  for (const auto& [seconds, key] : seconds_and_keys) dealt_.emplace(key, turn++ % count_);
}

bool Shard::LeavesOut(const Request& request, const Invocation& invocation, const Digest& key) {
  if (TriesOutCompiler(request, invocation)) return false;
  // Only the last job has the objects to link.
  if (invocation.action == Action::kLinkShared) return gave_placeholder_;
  const std::lock_guard lock(mutex_);
  const auto dealt = dealt_.find(key);
  const unsigned owner = dealt != dealt_.end() ? dealt->second : NumberFromKey(key) % count_;
  if (owner != index_) gave_placeholder_ = true;
  return owner != index_;
}

void Shard::NoteFailure(const Request& request, const Invocation& invocation) {
  if (!request.ahead && !TriesOutCompiler(request, invocation)) own_source_failed_ = true;
}

std::string Shard::Text() const { return fmt::format("{}/{}", index_ + 1, count_); }

}  // namespace kiln::compile
