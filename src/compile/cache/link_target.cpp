#include "compile/cache/link_target.h"

#include "base/hash.h"

namespace kiln::compile {

std::string FingerprintOfLinks(const FileView& files, const PathMap& map, const std::string& path) {
  const Root* root = map.RootOf(path);
  const fs::path base = root != nullptr         ? root->path
                        : path.starts_with('/') ? "/"
                                                : files.request().cwd;
  std::error_code error;
  const fs::path real = fs::canonical(files.Locate(path), error)
                            .lexically_relative(fs::canonical(files.Locate(base.native()), error));
  if (real == Absolute(path, base).lexically_relative(base)) return "";
  return HashBytes(real.native()).Hex().substr(0, 32);
}

}  // namespace kiln::compile
