#include "base/version.h"

namespace kiln {

std::string_view ProgramVersion() { return KILN_VERSION; }

}  // namespace kiln
