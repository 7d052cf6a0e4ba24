#pragma once

#include <string>

#include "compile/cache/reads.h"

namespace kiln::compile {

// A program may resolve a folder's name once and open its files under the real one, as GCC does
// with --sysroot. This changes when the links in `path` lead elsewhere. It is empty if there are
// none below its root, and the same in every checkout.
std::string FingerprintOfLinks(const FileView& files, const PathMap& map, const std::string& path);

}  // namespace kiln::compile
