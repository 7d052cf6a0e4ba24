#pragma once

#include "base/files.h"
#include "package/limits.h"

namespace kiln::package {

// Whether the name ends as a zip or tar file's does: ".zip", ".tar.gz", ".tgz", ...
bool HasArchiveName(const fs::path& path);

// Unpacks a zip, or a tar that is plain or compressed with gzip, bzip2, xz or zstd, going by its
// content. `destination` must be missing or empty, and is removed again on failure. Executable
// bits, links and a tar's times are kept; devices and pipes are left out.
//
// Throws InputError for an archive that is damaged or past `limits`, and for a member or a link
// that leads outside. Returns the one folder that holds everything, if there is one, as in an
// sdist; otherwise `destination`.
fs::path ExtractArchive(const fs::path& archive, const fs::path& destination,
                        const ArchiveLimits& limits = {});

}  // namespace kiln::package
