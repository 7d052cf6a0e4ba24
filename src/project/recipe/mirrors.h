#pragma once

#include <map>
#include <string>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

namespace kiln::project::recipe {

// --mirror FROM=TO: an address that starts with FROM is fetched from TO, a URL or a folder,
// instead. The longest FROM wins.
class Mirrors {
 public:
  explicit Mirrors(const Strings& assignments);  // Throws InputError.

  bool Cover(const std::string& url) const { return Redirected(url) != url; }
  bool OnThisMachine(const std::string& url) const {
    return Cover(url) && Redirected(url).starts_with('/');
  }
  // Writes what `url` names to `file`. Throws Error.
  void Download(const std::string& url, const fs::path& file) const;
  // Has git follow them, for submodules too.
  void Configure(Environment& git_env) const;

 private:
  std::string Redirected(const std::string& url) const;

  std::map<std::string, std::string> targets_;
};

// Adds a setting for git to those that `env` holds.
void AddGitSetting(Environment& env, const std::string& key, const std::string& value);

}  // namespace kiln::project::recipe
