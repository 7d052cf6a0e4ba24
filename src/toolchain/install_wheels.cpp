#include <fmt/core.h>

#include "base/process.h"
#include "base/toml.h"
#include "toolchain/install.h"

namespace kiln::toolchain {
namespace {

// Wheels only: building an sdist would run its code.
Strings WithIndex(Strings arguments, const std::string& index) {
  arguments.insert(arguments.end(), {"--only-binary", ":all:"});
  // The default index stays behind it, for what an index of Torch builds does not have.
  if (!index.empty()) arguments.insert(arguments.end(), {"--index", index});
  return arguments;
}

// "torch==2.11.0 \" and then a line "--hash=sha256:... \" for each file.
Pins ParseRequirements(std::string_view text) {
  constexpr std::string_view kHash = "--hash=sha256:";
  Pins pins;
  for (const std::string& word : SplitAny(text)) {
    if (const std::size_t equals = word.find("=="); equals != std::string::npos) {
      pins.push_back({word.substr(0, equals), word.substr(equals + 2)});
    } else if (word.starts_with(kHash) && !pins.empty()) {
      pins.back().sha256.push_back(word.substr(kHash.size()));
    }
  }
  for (const Pin& pin : pins) {
    if (pin.sha256.empty()) throw Error(fmt::format("the index gives no SHA-256 for {}", pin.name));
  }
  return pins;
}

std::string HashedRequirements(const Pins& pins) {
  std::string text;
  for (const Pin& pin : pins) {
    text += fmt::format("{}=={} --hash=sha256:{}\n", pin.name, pin.version,
                        Join(pin.sha256, " --hash=sha256:"));
  }
  return text;
}

}  // namespace

std::string Installer::RunUv(const Strings& arguments, const std::string& input) const {
  std::optional<fs::path> uv = FindProgram("uv", env_);
  if (!uv) uv = FindProgram((base_prefix_ / "bin/uv").string(), env_);
  if (!uv) throw InputError("installing a toolchain needs uv", "run `pip install uv`");
  MakeDirectories(root_);
  // Away from the project, whose own uv settings are not about toolchains.
  Command command{.argv = {*uv, "--quiet"}, .cwd = root_, .env = env_, .input = input};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  command.env->emplace("UV_SYSTEM_CERTS", "1");
  const ProcessResult result = RunProcess(command);
  if (result.ok()) return result.out;
  if (Contains(result.err, "No solution found") && arguments.at(1) == "compile") {
    const std::string wanted = Join(SplitLines(input), " ");
    throw Unavailable("the package index has no " + wanted + " for this Python",
                      std::string(Trim(result.err)));
  }
  throw Error(fmt::format("uv failed:\n{}", Trim(result.err)));
}

Pins Installer::ResolveWheels(const Strings& requirements, const Version& python,
                              const std::string& index, bool with_dependencies) const {
  Strings arguments = {
      "pip",           "compile",  "-",          "--generate-hashes", "--no-header",
      "--no-annotate", "--python", base_prefix_, "--python-version",  python.MajorMinor().Text()};
  if (!with_dependencies) arguments.emplace_back("--no-deps");
  const std::string text = RunUv(WithIndex(arguments, index), Join(requirements, "\n"));
  if (with_dependencies || Contains(text, "--hash=")) return ParseRequirements(text);
  // Where an index states no hashes, uv has them only of wheels whose dependencies it has read.
  Pins pins = ResolveWheels(requirements, python, index, true);
  std::erase_if(pins,
                [&](const Pin& pin) { return !Contains("\n" + text, "\n" + pin.name + "=="); });
  return pins;
}

Pins Installer::ResolveBeside(const Strings& requirements, const Strings& constraints,
                              const Python& python) const {
  // Named from uv's own folder, since it splits these paths at spaces.
  const TempDir scratch(root_, ".partial-");
  const fs::path folder = scratch.path().filename();
  Strings lines = constraints;
  if (python.torch) {
    // A project with just the version of the installed Torch, which no index need know.
    WriteFile(scratch / "torch/pyproject.toml",
              fmt::format("[project]\nname = 'torch'\nversion = {}\ndependencies = []\n",
                          TomlQuote(python.torch->full_version)));
    lines.push_back("torch @ ./" + (folder / "torch").string());
  }
  WriteFile(scratch / "constraints.txt", Join(lines, "\n"));
  // uv prefers the versions that it finds in the file which it is to write.
  std::string installed;
  for (const fs::path name : python.distributions) {
    const Strings parts = Split(name.stem().native(), '-');
    if (name.extension() == ".dist-info" && parts.size() == 2 && Version::Parse(parts[1])) {
      installed += fmt::format("{}=={}\n", parts[0], parts[1]);
    }
  }
  WriteFile(scratch / "pins.txt", installed);
  RunUv(WithIndex({"pip", "compile", "-", "--generate-hashes", "--no-header", "--no-annotate",
                   "--python", python.executable, "--constraints", folder / "constraints.txt",
                   "--no-emit-package", "torch", "--output-file", folder / "pins.txt"},
                  ""),
        Join(requirements, "\n"));
  return ParseRequirements(ReadFile(scratch / "pins.txt"));
}

fs::path Installer::InstallIntoPrefix(const std::string& label, const Pins& pins,
                                      const Python& python) const {
  // Its scripts name the interpreter.
  return InstallOnce(label, pins, {python.executable, python.abi_tag}, [&](const fs::path& prefix) {
    RunUv(WithIndex({"pip", "install", "--requirements", "-", "--require-hashes", "--no-deps",
                     "--python", python.executable, "--prefix", prefix},
                    ""),
          HashedRequirements(pins));
  });
}

fs::path Installer::InstallWheels(const std::string& label, const Pins& pins, const Python& python,
                                  const std::string& index) const {
  const Strings interpreter = {python.base_prefix, python.abi_tag};
  return InstallOnce(label, pins, interpreter, [&](const fs::path& prefix) {
    RunUv({"venv", "--no-project", "--python", python.executable, prefix});
    RunUv(WithIndex({"pip", "sync", "-", "--require-hashes", "--python", prefix}, index),
          HashedRequirements(pins));
    // Leaves the bytecode of what the import check loads, a small part of all there is.
    RunProcess({.argv = {prefix / "bin/python", "-I", "-c", "import torch"}, .env = env_});
  });
}

}  // namespace kiln::toolchain
