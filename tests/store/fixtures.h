#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>

#include "base/text.h"
#include "store/entry.h"
#include "store/store.h"

namespace kiln::store {

inline constexpr Table kSharedTable{"shared-1", true};
inline constexpr Table kPrivateTable{"private-1"};

// Bytes that do not compress.
inline std::string Noise(std::size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

inline EntryName BlobName(std::string_view content) {
  return {std::string(kBlobTable), HashBytes(content)};
}
inline EntryName RecordName(std::string_view key) {
  return {std::string(kSharedTable.name), HashBytes(key)};
}

// Ends a CaptureStderr.
inline std::ptrdiff_t CapturedWarnings() {
  return std::ranges::count_if(SplitLines(testing::internal::GetCapturedStderr()),
                               [](const std::string& line) { return Contains(line, "warning:"); });
}

}  // namespace kiln::store
