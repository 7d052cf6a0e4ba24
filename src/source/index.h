#pragma once

#include <string>

#include "base/environment.h"
#include "base/files.h"

// Downloads with the package indexes, logins and certificates that pip's and uv's settings name:
// see data/kiln_index.py.
namespace kiln::source {

struct IndexAccess {
  fs::path python;  // The interpreter that an sdist must support.
  Environment env;
  bool offline = false;
};

struct Downloaded {
  fs::path file;
  bool remote = false;  // Whether it came over the network.
};

// Each writes one file into `folder`, and throws Error with the bare cause.
Downloaded FetchSdist(const IndexAccess& access, const std::string& requirement,
                      const fs::path& folder);
Downloaded FetchUrl(const IndexAccess& access, const std::string& url, const fs::path& folder);
Downloaded FetchProjectFile(const IndexAccess& access, const std::string& project,
                            const std::string& file, const fs::path& folder);

}  // namespace kiln::source
