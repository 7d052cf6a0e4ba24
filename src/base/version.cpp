#include "base/version.h"

namespace kiln {

extern const char kSourceDigest[];

std::string_view ProgramVersion() { return KILN_VERSION; }

std::string_view ProgramDigest() { return kSourceDigest; }

}  // namespace kiln
