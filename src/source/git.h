#pragma once

#include <optional>
#include <string>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

namespace kiln::source {

struct GitSource {
  std::string url;
  std::string revision;  // A branch, a tag or a commit; empty for the default branch.

  // As pip spells it, git+URL@REVISION, or a bare URL that is not an archive's or a wheel's.
  static std::optional<GitSource> Parse(std::string text);
};

// The commit that the revision names now. Asks the server, unless it already is a commit, which
// may be a short one. Throws InputError.
std::string ResolveCommit(const GitSource& source, const Environment& env);
// Clones that commit with its submodules. The clone keeps no password. Throws InputError.
void CheckOut(const GitSource& source, const std::string& commit, const fs::path& destination,
              const Environment& env, bool submodules = true);

// The branches and tags, as sorted lines of commit and name: the server's now, and those that a
// clone was given.
Strings RefsOfRemote(const GitSource& source, const Environment& env);
Strings RefsOfClone(const GitSource& source, const fs::path& clone, const Environment& env);

// `url` without a user name and password, fit to show. The user of ssh://git@HOST stays.
std::string WithoutCredentials(const std::string& url);

}  // namespace kiln::source
