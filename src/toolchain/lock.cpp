// The file is TOML:
//
//   format = 1
//
//   [[pin]]
//   request = "conda linux-64: cuda-version=13.0 cuda-nvcc-impl"
//   packages = [
//     { name = "cuda-version", version = "13.0", url = "https://...", sha256 = ["..."] },
//   ]
#include "toolchain/lock.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/toml.h"
#include "toolchain/probe.h"

namespace kiln::toolchain {
namespace {

// These end up in requirement files and file names.
const std::string& PlainWord(const TomlValue& value) {
  const std::string& text = value.String();
  const std::size_t odd =
      ToLower(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._+!-");
  if (text.empty() || text[0] == '-' || odd != std::string::npos) {
    value.Refuse("is not a package's name or version");
  }
  return text;
}

Pin ReadPin(const TomlValue& table) {
  table.AllowOnly({"name", "version", "url", "sha256"});
  Pin pin{PlainWord(table.Require("name")), PlainWord(table.Require("version")),
          table.StringOr("url")};
  for (const TomlValue& hash : table.Require("sha256").Array()) {
    if (!Digest::FromHex(hash.String())) hash.Refuse("is not a SHA-256 value");
    pin.sha256.push_back(hash.String());
  }
  if (pin.sha256.empty()) table.Require("sha256").Refuse("is empty");
  return pin;
}

std::string FormatPin(const Pin& pin) {
  std::string text =
      fmt::format("  {{ name = {}, version = {}, ", TomlQuote(pin.name), TomlQuote(pin.version));
  if (!pin.url.empty()) text += fmt::format("url = {}, ", TomlQuote(pin.url));
  return text + fmt::format("sha256 = [\"{}\"] }},\n", Join(pin.sha256, "\", \""));
}

}  // namespace

LockFile::LockFile(fs::path path, Mode mode) : path_(std::move(path)), mode_(mode) { Load(); }

void LockFile::Load() {
  if (!Present(path_)) return;
  const TomlValue file = TomlValue::Read(path_);
  if (file.Find("format") == nullptr || file.Require("format").Integer() != 1) {
    file.Refuse("is not a lock file of format 1", "use a newer torchkiln, or remove the file");
  }
  file.AllowOnly({"format", "pin"});
  for (const TomlValue& entry : file.Require("pin").Array()) {
    entry.AllowOnly({"request", "packages"});
    Pins pins;
    for (const TomlValue& table : entry.Require("packages").Array()) pins.push_back(ReadPin(table));
    requests_.emplace(entry.Require("request").String(), pins);
  }
}

void LockFile::Save() const {
  std::string text =
      "# The toolchains that torchkiln builds this project with. Keep it under version control.\n"
      "# To move one to newer packages, remove its [[pin]].\n"
      "format = 1\n";
  for (const auto& [request, pins] : requests_) {
    text += fmt::format("\n[[pin]]\nrequest = {}\npackages = [\n", TomlQuote(request));
    for (const Pin& pin : pins) text += FormatPin(pin);
    text += "]\n";
  }
  try {
    WriteFileAtomically(path_, text);
  } catch (const Error& error) {
    log::Warn(error.what(), "the toolchain is not pinned; name another place with --lock");
  }
}

Pins LockFile::Pinned(const std::string& request, const std::function<Pins()>& resolve) {
  const std::lock_guard guard(mutex_);
  if (const auto found = requests_.find(request); found != requests_.end()) return found->second;
  if (mode_ != Mode::kExtend) {
    throw NotFetched(fmt::format("{} does not pin '{}'", path_.string(), request),
                     fmt::format("build once without {} to add it",
                                 mode_ == Mode::kLocked ? "--locked" : "--offline"));
  }
  log::Info("resolving " + request);
  Pins pins = resolve();
  Load();  // Another build may have added to it meanwhile.
  requests_[request] = pins;
  Save();
  return pins;
}

}  // namespace kiln::toolchain
