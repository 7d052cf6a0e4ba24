#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace kiln {

void ThrowSystemError(const std::string& action) {
  const int code = errno;
  std::string hint;
  if (code == ENOSPC || code == EDQUOT) {
    hint = "free some disk space, for instance with `torchkiln cache trim`";
  } else if (code == EACCES || code == EROFS) {
    hint = "check the permissions of that path, or choose another one";
  }
  throw Error(action + ": " + std::generic_category().message(code), hint);
}

}  // namespace kiln
