#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/http.h"
#include "base/parallel.h"
#include "base/process.h"
#include "toolchain/install.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {

Strings Installer::Micromamba() const {
  std::optional<fs::path> program = FindProgram("micromamba", env_);
  if (!program) program = FindProgram(Lookup(env_, "MAMBA_EXE"), env_);
  if (!program) {
    throw InputError("installing a compiler or Python needs micromamba",
                     "put it on PATH; it is a single file and needs no root");
  }
  return {*program, "create", "--yes", "--quiet", "--no-rc", "--root-prefix", root_ / "mamba"};
}

Pins Installer::ResolveConda(const Strings& specs, const std::string& channel) const {
  Strings argv = Micromamba();
  argv.insert(argv.end(), {"--dry-run", "--json", "--prefix", root_ / "unused",
                           "--override-channels", "--channel", channel});
  argv.insert(argv.end(), specs.begin(), specs.end());
  const ProcessResult result = RunProcess({.argv = argv, .env = env_});
  const nlohmann::json answer = nlohmann::json::parse(result.out, nullptr, false);
  if (answer.contains("solver_problems")) {
    throw Unavailable(fmt::format("{} has no {}", http::Redact(channel), Join(specs, " ")));
  }
  if (!result.ok() || !answer.contains("actions")) {
    throw Error(fmt::format("micromamba could not resolve {}:\n{}", Join(specs, " "),
                            Trim(result.err.empty() ? result.out : result.err)));
  }
  Pins pins;  // In the order of installation.
  for (const nlohmann::json& package : answer.at("actions").at("LINK")) {
    pins.push_back({package.value("name", ""),
                    package.value("version", ""),
                    http::Redact(package.value("url", "")),
                    {package.value("sha256", "")}});
    if (!Digest::FromHex(pins.back().sha256[0])) {
      throw Error(fmt::format("the channel gives no SHA-256 for {}", pins.back().name));
    }
  }
  return pins;
}

// We fetch and check each file ourselves, so the lock holds whatever micromamba's own checks do.
fs::path Installer::Download(const Pin& pin) const {
  fs::path file = root_ / "downloads" / pin.sha256[0].substr(0, 16) / fs::path(pin.url).filename();
  const auto is_pinned = [&](const fs::path& path) {
    return std::ranges::count(pin.sha256, HashFile(path).Hex()) > 0;
  };
  if (Present(file) && is_pinned(file)) return file;
  const TempDir partial(root_ / "downloads", ".partial-");
  http::Download({.url = pin.url}, partial / "file");
  if (!is_pinned(partial / "file")) {
    throw Error(fmt::format("{} has the SHA-256 {}, but the lock file pins {}",
                            http::Redact(pin.url), HashFile(partial / "file").Hex(), pin.sha256[0]),
                "the download was discarded; find out why it changed before you change the pin");
  }
  MakeDirectories(file.parent_path());
  fs::rename(partial / "file", file);
  return file;
}

fs::path Installer::InstallConda(const std::string& label, const Pins& pins,
                                 std::string_view finish, const Strings& arguments) const {
  Strings also_keyed = arguments;
  also_keyed.emplace_back(finish);
  return InstallOnce(label, pins, also_keyed, [&](const fs::path& prefix) {
    Strings argv = Micromamba();
    Strings files(pins.size());
    ParallelFor(pins.size(), [&](std::size_t i) { files[i] = Download(pins[i]); });
    const TempDir list(root_, ".partial-");
    WriteFile(list / "packages.txt", "@EXPLICIT\n" + Join(files, "\n") + "\n");
    argv.insert(argv.end(), {"--offline", "--prefix", prefix, "--file", list / "packages.txt"});
    // A package cache of its own: a shared one goes by file names, not by the pinned content.
    Environment env = env_;
    env["CONDA_PKGS_DIRS"] = list / "packages";
    env["HOME"] = list.path();  // It would note the prefix in ~/.conda.
    RunChecked({.argv = argv, .env = env});
    if (finish.empty()) return;
    Strings script = {"/bin/sh", "-s"};
    script.insert(script.end(), arguments.begin(), arguments.end());
    RunChecked({.argv = script, .cwd = prefix, .env = env_, .input = std::string(finish)});
  });
}

}  // namespace kiln::toolchain
