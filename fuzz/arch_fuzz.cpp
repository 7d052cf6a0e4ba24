#include "toolchain/arch.h"

#include <cstdlib>

#include "fuzz.h"

void Fuzz(std::string_view input) {
  namespace toolchain = kiln::toolchain;
  if (kiln::Contains(input, "gfx")) {
    const kiln::Strings targets = toolchain::ParseRocmArchs(input, "fuzz");
    if (toolchain::ParseRocmArchs(kiln::Join(targets, ";"), "fuzz") != targets) std::abort();
    return;
  }
  const toolchain::CudaArchs archs = toolchain::ParseCudaArchs(input, "fuzz");
  const std::string written = kiln::Join(toolchain::ArchTexts(archs), ";");
  try {
    if (toolchain::ParseCudaArchs(written, "fuzz") != archs) std::abort();
  } catch (const kiln::Error&) {
    std::abort();  // What we write must be readable.
  }
}
