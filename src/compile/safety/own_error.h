#pragma once

#include <string>

#include "base/files.h"

namespace kiln::compile {

// Whether what nvcc's front end said of a pruned text shows a mistake that the whole text has too,
// so that parsing it again would only delay the message. The preprocessed texts of `source` are the
// *.ii files under `folder`. Two kinds of first error are known to be so:
//
//   identifier "form" is undefined   if each use of that name in a whole text is reported, so that
//                                    nothing can have declared it
//   expected a ";"                   in the source's own lines, which pruning does not touch
bool IsErrorOfTheSource(const std::string& diagnostics, const fs::path& source,
                        const fs::path& folder);

}  // namespace kiln::compile
