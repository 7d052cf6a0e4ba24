#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "audit/native_file.h"
#include "base/error.h"
#include "base/process.h"
#include "package/wheel.h"
#include "project/python/pep517.h"
#include "project/recipe/tools/tools.h"

namespace kiln::project::recipe {
namespace {

bool NamesDistribution(const Strings& names, std::string_view distribution) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return name == "1" || package::NormalizeName(name) == package::NormalizeName(distribution);
  });
}

// A script that works from $out, wherever it is started.
std::string Launcher(const std::string& python, const Strings& folders, std::string_view target) {
  const Strings parts = SplitAny(target.substr(0, target.find('[')), ": ");
  if (parts.size() != 2) throw Error(fmt::format("the entry point '{}' is malformed", target));
  const std::string code = fmt::format(
      "import sys; sys.argv.pop(0); sys.path[:1] = {}; from {} import {}; sys.exit({}())",
      nlohmann::json(folders).dump(), parts[0], Split(parts[1], '.')[0], parts[1]);
  return fmt::format("#!/bin/sh\nexec {} -c {} \"$0\" \"$@\"\n", ShellQuote(python),
                     ShellQuote(code));
}

void InstallEntryPoints(const package::Wheel& wheel, const fs::path& prefix, const Strings& folders,
                        const std::string& python) {
  const std::string file = wheel.dist_info() + "/entry_points.txt";
  bool scripts = false;
  for (const std::string& line : SplitLines(wheel.Has(file) ? wheel.Read(file) : "")) {
    const std::string_view text = Trim(line);
    if (text.starts_with('[')) scripts = text == "[console_scripts]" || text == "[gui_scripts]";
    const size_t equals = text.find('=');
    if (!scripts || equals == std::string_view::npos) continue;
    WriteFile(prefix / "bin" / fs::path(Trim(text.substr(0, equals))).filename(),
              Launcher(python, folders, text.substr(equals + 1)), true);
  }
}

// On the machine that a wheel is installed on, the loader finds the driver unaided.
void DropFromRunpaths(const std::string& folder, const fs::path& site, const fs::path& scratch,
                      package::Wheel& wheel) {
  for (const std::string& name : wheel.Files()) {
    if (!binary::IsElf(wheel.Peek(name, 8)) || !Contains(wheel.Map(name).bytes(), folder)) continue;
    const audit::NativeFile file(name, site / name, wheel.Map(name));
    Strings search_path = file.SearchPath();
    if (std::erase(search_path, folder) == 0) continue;
    WriteFile(scratch / name, file.content.bytes(), true);
    // Even to nothing, since --remove-rpath would leave the old text in the file.
    RunChecked({.argv = {"patchelf", "--set-rpath", Join(search_path, ":"), scratch / name}});
    if (search_path.empty()) RunChecked({.argv = {"patchelf", "--remove-rpath", scratch / name}});
    wheel.PutFile(name, scratch / name);
  }
}

}  // namespace

Strings EditRequirements(const Strings& requirements, const Strings& relaxed,
                         const Strings& removed) {
  Strings edited;
  for (const std::string& line : requirements) {
    const std::string name = line.substr(0, line.find_first_of(" [(<>=!~;@"));
    if (NamesDistribution(removed, name)) continue;
    if (!NamesDistribution(relaxed, name)) {
      edited.push_back(line);
      continue;
    }
    const std::string_view rest = Trim(std::string_view(line).substr(name.size()));
    const std::string_view extras = rest.starts_with('[') ? rest.substr(0, rest.find(']') + 1) : "";
    edited.push_back(
        fmt::format("{}{}{}", name, extras, rest.substr(std::min(rest.find(';'), rest.size()))));
  }
  return edited;
}

void PrintWheelRequest(const Strings& flags) {
  Strings settings;
  for (const std::string& flag : flags) {
    if (flag == "-C" || flag == "--config-setting") continue;
    if (flag.starts_with("-C")) {
      settings.push_back(flag.substr(2));
    } else if (flag.starts_with("--config-setting=")) {
      settings.push_back(flag.substr(flag.find('=') + 1));
    } else if (Contains(flag, "=")) {
      settings.push_back(flag);
    }
  }
  const python::BuildSystem system = python::BuildSystem::Read(fs::current_path(), "the source");
  WriteAll(STDOUT_FILENO, python::WheelRequest(system, settings, false).dump());
}

void EditDependencies(const Strings& arguments) {
  const fs::path path = arguments.at(0);
  package::Wheel wheel = package::Wheel::Open(path);
  package::Metadata metadata = wheel.ReadMetadata();
  const Strings before = metadata.GetAll("Requires-Dist");
  const Strings after =
      EditRequirements(before, SplitAny(arguments.at(1)), SplitAny(arguments.at(2)));
  if (after == before) return;
  metadata.Set("Requires-Dist", after);
  wheel.WriteMetadata(metadata);
  const TempDir scratch(path.parent_path());
  fs::rename(wheel.Write(scratch.path(), package::SourceDateEpoch(CurrentEnvironment())), path);
}

void InstallWheel(const Strings& arguments) {
  const package::Wheel wheel = package::Wheel::Open(arguments.at(0));
  const fs::path prefix = arguments.at(1);
  const fs::path site = arguments.at(2);
  const std::string& python = arguments.at(3);
  wheel.Unpack(site);
  InstallEntryPoints(wheel, prefix, SplitAny(site.string() + ":" + arguments.at(4), ":"), python);
  for (const std::string& file : wheel.Files()) {
    const Strings parts = Split(file, '/');  // NAME.data/KIND/...
    if (!wheel.InstalledPath(file).empty() || parts.size() < 3) continue;
    const std::string rest = Join(Strings(parts.begin() + 2, parts.end()), "/");
    std::string bytes = wheel.Read(file);
    if (parts[1] == "scripts") {
      if (bytes.starts_with("#!python")) bytes.replace(0, bytes.find('\n'), "#!" + python);
      WriteFile(prefix / "bin" / rest, bytes, true);
    } else {
      WriteFile(parts[1] == "headers" ? prefix / "include" / wheel.name().distribution / rest
                                      : prefix / rest,
                bytes);
    }
  }
}

void PackWheel(const Strings& arguments) {
  package::Wheel wheel = package::Wheel::FromFolder(arguments.at(0));
  for (const std::string& file : wheel.Files()) {
    if (Contains(file, "__pycache__/")) wheel.Remove(file);
  }
  const TempDir scratch;
  DropFromRunpaths(arguments.at(3), arguments[0], scratch.path(), wheel);
  if (!arguments.at(2).empty()) {
    const package::Wheel original = package::Wheel::Open(arguments[2]);
    for (const std::string& file : original.Files()) {
      if (!original.InstalledPath(file).empty()) continue;
      wheel.Put(file, original.Read(file), Contains(file, ".data/scripts/"));
    }
  }
  MakeDirectories(arguments[1]);
  wheel.Write(arguments[1], package::SourceDateEpoch(CurrentEnvironment()));
}

}  // namespace kiln::project::recipe
