#pragma once

#include "package/wheel.h"

// A wheel's software bill of materials, in CycloneDX 1.6, where PEP 770 places it. It lists what
// the wheel's requirements cannot: each native file with its hash, the libraries that it loads,
// and the Torch and the toolkit whose headers were compiled into it.
namespace kiln::package {

inline constexpr const char* kSbomFile = "sboms/torchkiln.cdx.json";  // In the .dist-info folder.

// Describes the wheel as it is now, with the tools that its torchkiln.json names. The result has no
// time or serial number, so that it follows from the wheel alone.
void WriteSbom(Wheel& wheel);

}  // namespace kiln::package
