#include "project/recipe/mirrors.h"

#include <fmt/core.h>

#include <cstdlib>

#include "base/error.h"
#include "base/http.h"
#include "project/recipe/machine.h"

namespace kiln::project::recipe {

Mirrors::Mirrors(const Strings& assignments) {
  for (const std::string& assignment : assignments) {
    auto [from, to] = SplitAssignment(assignment, "--mirror");
    if (to.starts_with("file://")) to.erase(0, 7);
    if (!Contains(to, "://")) {
      std::error_code error;
      if (!fs::exists(to, error)) {
        throw InputError(fmt::format("--mirror {}: '{}' does not exist", from, to),
                         "give a folder, or a URL that starts with https://");
      }
      to = Absolute(to);
    }
    // So that a slash at the end of only one of them does no harm.
    if (from.ends_with('/') && !to.ends_with('/')) to += '/';
    if (!from.ends_with('/') && to.ends_with('/')) to.pop_back();
    targets_[from] = to;
  }
}

std::string Mirrors::Redirected(const std::string& url) const {
  for (auto at = targets_.rbegin(); at != targets_.rend(); ++at) {
    if (!url.starts_with(at->first)) continue;
    const std::string rest = url.substr(at->first.size());
    const bool is_folder = at->second.starts_with('/');
    if (!is_folder || IsWithin(Absolute(at->second + rest), Absolute(at->second))) {
      return at->second + rest;
    }
  }
  return url;
}

void Mirrors::Download(const std::string& url, const fs::path& file) const {
  const std::string address = Redirected(url);
  if (OnThisMachine(url)) {
    std::error_code error;
    if (!fs::copy_file(address, file, error)) {
      throw Error(fmt::format("cannot read {}, the mirror of {}: {}", address, http::Redact(url),
                              error.message()));
    }
    return fs::permissions(file, fs::perms(0644));  // The mode counts in some hashes.
  }
  if (!address.starts_with("https://") && !address.starts_with("http://")) {
    throw InputError(fmt::format("cannot download {}: only http and https are supported", address),
                     "--mirror FROM=TO gives it another address");
  }
  http::Download({.url = address}, file);
}

void Mirrors::Configure(Environment& git_env) const {
  for (const auto& [from, to] : targets_) {
    const bool is_folder = to.starts_with('/');
    AddGitSetting(git_env, fmt::format("url.{}{}.insteadOf", is_folder ? "file://" : "", to), from);
    if (is_folder) AddGitSetting(git_env, "protocol.file.allow", "always");
  }
}

void AddGitSetting(Environment& env, const std::string& key, const std::string& value) {
  const long count = std::strtol(Lookup(env, "GIT_CONFIG_COUNT").c_str(), nullptr, 10);
  env[fmt::format("GIT_CONFIG_KEY_{}", count)] = key;
  env[fmt::format("GIT_CONFIG_VALUE_{}", count)] = value;
  env["GIT_CONFIG_COUNT"] = std::to_string(count + 1);
}

}  // namespace kiln::project::recipe
