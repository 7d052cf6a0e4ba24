#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "binary/elf.h"

// NVIDIA's fat binaries: the GPU code of one source file, once for each architecture.
namespace kiln::binary {

struct FatbinEntry {
  enum class Kind { kPtx, kCubin, kLtoIr, kOther };
  enum class Compression { kNone, kLz4, kZstd, kUnknown };

  Kind kind = Kind::kOther;
  int arch = 0;     // 90 for sm_90 or compute_90.
  char suffix = 0;  // 'a', 'f' or 0.
  int major = 0;    // For PTX, the version of the language.
  int minor = 0;
  std::string_view source;  // The file it was compiled from, if that is recorded.
  Compression compression = Compression::kNone;
  std::string_view stored;          // Points into the caller's bytes.
  std::uint64_t unpacked_size = 0;  // Only if compressed.

  // "sm_90a", "compute_80", "lto_90".
  std::string Target() const;
  // The cubin, or the PTX text without its padding. Throws FormatError, naming `file`.
  std::string Unpack(std::string_view file) const;
};

struct Fatbin {
  std::vector<FatbinEntry> entries;
};

bool IsFatbin(std::string_view bytes);
// Those that follow one another in `bytes`: a .fatbin file or a section. Only headers are read.
std::vector<Fatbin> ReadFatbins(std::string_view bytes, std::string_view file);
// Those in .nv_fatbin, which the driver loads; with `relocatable`, those in __nv_relfatbin, which
// only the device linker reads.
std::vector<Fatbin> ReadFatbins(const ElfFile& file, bool relocatable = false);

}  // namespace kiln::binary
