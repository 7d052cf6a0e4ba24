#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.h"

// A target is one file, NAME_fuzz.cpp, that includes this header and defines this function. It may
// refuse its input with an Error; any other exception, a crash or a hang is a bug.
void Fuzz(std::string_view input);

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    Fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const kiln::Error&) {
    // A clear refusal.
  }
  return 0;
}
