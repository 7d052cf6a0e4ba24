// Unpacks tar and zip files, and checks that nothing lands outside the destination.
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/files.h"
#include "fuzz.h"
#include "package/archive.h"

namespace {

// Nearly every change to a tar header breaks its checksum, and would get no further.
std::string WithTarChecksums(std::string bytes) {
  constexpr std::size_t kBlock = 512, kChecksum = 148, kMagic = 257;
  for (std::size_t at = 0; at + kBlock <= bytes.size(); at += kBlock) {
    if (bytes.compare(at + kMagic, 5, "ustar") != 0) continue;
    auto* header = reinterpret_cast<unsigned char*>(bytes.data() + at);
    std::memset(header + kChecksum, ' ', 8);
    std::snprintf(bytes.data() + at + kChecksum, 7, "%06o",
                  std::accumulate(header, header + kBlock, 0U));
  }
  return bytes;
}

}  // namespace

void Fuzz(std::string_view input) {
  const kiln::TempDir folder;
  const kiln::fs::path destination = folder / "a/b/out";
  kiln::WriteFile(folder / "input", WithTarChecksums(std::string(input)));
  try {
    kiln::package::ExtractArchive(folder / "input", destination, {.entries = 50, .bytes = 1 << 20});
  } catch (const kiln::Error&) {
    // A refusal must not have left anything outside either.
  }
  kiln::RemoveTree(destination);
  if (kiln::ListFiles(folder.path()).size() != 1) std::abort();
}
