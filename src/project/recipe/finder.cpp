#include "project/recipe/finder.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/process.h"
#include "binary/elf.h"
#include "package/metadata.h"
#include "toolchain/llvm.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

using toolchain::Present;
using toolchain::Version;

Version VersionInHeader(const fs::path& header, const Strings& macros) {
  const Strings words = SplitAny(TryReadFile(header).value_or(""));
  Version version;
  for (const std::string& macro : macros) {
    const Strings definition = {"#define", macro};
    const auto at = std::search(words.begin(), words.end(), definition.begin(), definition.end());
    if (words.end() - at < 3) return {};
    version.parts.push_back(Version::Leading(at[2])[0]);
  }
  return version;
}

Version VersionOfProgram(const fs::path& program, const Environment& env) {
  const ProcessResult result =
      RunProcess({.argv = {program, "--version"}, .env = env, .timeout_seconds = 60});
  for (const std::string& word : SplitAny(result.out)) {
    if (Version version = Version::Leading(word); version.parts.size() > 1) return version;
  }
  return {};
}

bool IsOnlyAProgram(const Package& package) {
  return package.headers.empty() && package.libraries.empty();
}

}  // namespace

InputFinder::InputFinder(const Machine& machine, const Catalog& catalog)
    : machine_(machine), catalog_(catalog) {}

// By which --input may give it: its own, with its set's in front, and those of its aliases.
Strings InputFinder::NamesOf(const Demand& demand) const {
  Strings names = {demand.name, demand.scope + "." + demand.name};
  for (const auto& [scope, packages] : catalog_.scopes) {
    for (const auto& [other, package] : packages) {
      if (package.alias == (scope == demand.scope ? names[0] : names[1])) names.push_back(other);
    }
  }
  return names;
}

// The first of `files` in the `folder` ("bin", "include", "lib" or "") of any of its outputs.
std::optional<fs::path> InputFinder::Locate(const FoundInput& place, const Strings& files,
                                            const char* folder) const {
  const std::string plain = place.bare ? "" : folder;
  const Strings spellings = {plain, plain + "64",
                             fs::path(plain) / (machine_.tools.python.machine + "-linux-gnu")};
  for (const fs::path& prefix : place.outputs.empty() ? std::vector{place.prefix} : place.outputs) {
    for (const std::string& file : files) {
      for (const std::string& spelling : spellings) {
        if (Present(prefix / spelling / file)) return prefix / spelling / file;
      }
    }
  }
  return std::nullopt;
}

// Of the files that the package is known by; "" if it has them all.
std::string InputFinder::FirstLack(const FoundInput& place, const Package& package,
                                   const Demand& demand) const {
  const std::pair<const char*, Strings> wanted[] = {
      {"bin", SplitAny(package.program)},
      {"include", package.headers},
      {"lib", package.libraries},
      {"lib", SplitAny(demand.as_static ? package.static_library : "")}};
  for (const auto& [folder, files] : wanted) {
    if (!files.empty() && !Locate(place, files, folder)) return fs::path(folder) / files[0];
  }
  return "";
}

Version InputFinder::VersionAt(const FoundInput& place, const Package& package) const {
  if (const auto header = Locate(place, SplitAny(package.version_header), "include")) {
    return VersionInHeader(*header, package.version_macros);
  }
  const auto program = Locate(place, SplitAny(package.program), "bin");
  return program && IsOnlyAProgram(package) ? VersionOfProgram(*program, machine_.env) : Version();
}

void InputFinder::CheckSupplied(const std::string& key, const FoundInput& input,
                                const Package& package, const Demand& demand) {
  if (const std::string lack = FirstLack(input, package, demand); !lack.empty()) {
    throw InputError(
        fmt::format("--input {}: there is no {} in {}", key, lack, input.prefix.string()),
        package.InstalledFrom() == Package::Origin::kNowhere
            ? "give the folder that has it"
            : "give the folder that has it, or leave the option out to have it installed");
  }
  const auto doubt = [&](const std::string& text) {
    doubts_.insert(fmt::format("--input {}: {} {}", key, input.prefix.string(), text));
  };
  if (!package.files.empty() && !Locate(input, package.files, ""))
    doubt("has no " + package.files[0]);
  Version version = demand.limit.empty() ? Version() : VersionAt(input, package);
  if (!package.HasFiles() && !package.pypi.empty()) {
    std::map<std::string, std::string> versions;
    for (const fs::path& output : input.outputs) versions.merge(DistributionsIn(output));
    const auto found =
        versions.find(package::NormalizeName(package.PypiName(machine_.cuda_version[0])));
    if (found == versions.end()) return doubt("has no Python distribution " + package.pypi);
    version = Version::Leading(found->second);
  }
  if (demand.limit.Admits(version)) return;
  doubt(
      fmt::format("has version {}, and the recipe needs {}", version.Text(), demand.limit.Text()));
}

std::optional<FoundInput> InputFinder::Distribution(const std::string& name,
                                                    const VersionLimit& limit) const {
  const auto found = machine_.distributions.find(package::NormalizeName(name));
  if (found == machine_.distributions.end() || !limit.Admits(Version::Leading(found->second))) {
    return std::nullopt;
  }
  const bool beside = DistributionsIn(machine_.python_prefix).contains(found->first);
  return FoundInput{FoundInput::kPython,
                    beside ? machine_.python_prefix : machine_.tools.python.prefix};
}

void InputFinder::AddWheelFolders(const fs::path& site, const Package& package,
                                  const Demand& demand, FoundInput::Origin origin,
                                  std::vector<FoundInput>& places) const {
  const int major = machine_.cuda_version[0];
  for (const std::string& pattern : package.folders) {
    const fs::path folder = Absolute(ReplaceAll(pattern, "{major}", std::to_string(major)), site);
    const bool bare =
        package.headers.empty() && !Present(folder / "lib") && !Present(folder / "bin");
    places.push_back({.origin = origin, .prefix = folder, .bare = bare});
  }
  // Only the wheel for this CUDA counts: one for another has the same folder.
  if (demand.scope != "cudaPackages" || (package.InToolkit() && !machine_.wanted_cuda.empty()) ||
      !DistributionsIn(site).contains(package::NormalizeName(package.PypiName(major)))) {
    return;
  }
  for (const fs::path& folder : ListFolder(site / "nvidia")) places.push_back({origin, folder});
}

std::vector<FoundInput> InputFinder::PlacesFor(const Package& package, const Demand& demand) const {
  const toolchain::Python& python = machine_.tools.python;
  std::vector<FoundInput> places;
  if (demand.scope == "cudaPackages" && machine_.cuda) {
    places.push_back({FoundInput::kCuda, machine_.cuda->root});
    places.push_back({FoundInput::kPrefix, machine_.cuda->installed / "extras/CUPTI"});
  }
  if (demand.scope == "rocmPackages" && machine_.rocm) {
    places.push_back({FoundInput::kRocm, machine_.rocm->root});
  }
  for (const fs::path& site : python.sys_path) {
    AddWheelFolders(site, package, demand, FoundInput::kWheel, places);
  }
  // The machine's own prefixes hold the parts of its own CUDA.
  const bool other_cuda = demand.scope == "cudaPackages" && !machine_.wanted_cuda.empty();
  if (!other_cuda && !(package.module && demand.as_module)) {
    const std::string prefixes =
        Lookup(machine_.env, "CMAKE_PREFIX_PATH") + ":" + Lookup(machine_.env, "CONDA_PREFIX");
    for (const std::string& prefix : SplitAny(prefixes, ":")) {
      places.push_back({FoundInput::kPrefix, Absolute(prefix)});
    }
    places.push_back({FoundInput::kPrefix, python.prefix});
    places.insert(places.end(),
                  {{FoundInput::kSystem, "/usr/local"}, {FoundInput::kSystem, "/usr"}});
    if (package.program.starts_with("llvm-")) {
      for (const fs::path& folder : toolchain::LlvmPrefixes()) {
        places.push_back({FoundInput::kSystem, folder});
      }
    }
  }
  for (const fs::path& prefix : machine_.provided) {
    for (const fs::path& site : PythonFoldersOf(prefix)) {
      AddWheelFolders(site, package, demand, FoundInput::kProvided, places);
    }
    for (const fs::path& target : ListFolder(prefix / "targets")) {
      places.push_back({FoundInput::kProvided, target});
    }
    places.push_back({FoundInput::kProvided, prefix});
  }
  return places;
}

std::optional<FoundInput> InputFinder::Search(const Package& package, const Demand& demand) const {
  if (demand.scope == "packages" && IsOnlyAProgram(package)) {
    const std::string path =  // As the phases will find it.
        machine_.tools.python.executable.parent_path().string() + ":" +
        Lookup(machine_.env, "PATH");
    const auto program = FindProgram(package.program, {{"PATH", path}});
    if (program &&
        (demand.limit.empty() || demand.limit.Admits(VersionOfProgram(*program, machine_.env)))) {
      return FoundInput{FoundInput::kSystem, program->parent_path().parent_path()};
    }
  }
  for (FoundInput& place : PlacesFor(package, demand)) {
    if (!FirstLack(place, package, demand).empty()) continue;
    if (!package.files.empty() && !Locate(place, package.files, "")) continue;
    // What was installed for this demand meets it, and is not run outside the sandbox to ask.
    const bool trusted = demand.limit.empty() || place.origin == FoundInput::kProvided;
    if (!trusted && !demand.limit.Admits(VersionAt(place, package))) continue;
    // A program that is not the first on PATH would not be the one that runs.
    if (!package.program.empty() && !demand.limit.empty() && place.origin == FoundInput::kSystem)
      continue;
    if (place.prefix == "/usr" || place.prefix == "/usr/local") {
      if (place.origin == FoundInput::kPrefix) place.origin = FoundInput::kSystem;
    }
    place.library = Locate(place, package.libraries, "lib").value_or("");
    return place;
  }
  return std::nullopt;
}

std::optional<FoundInput> InputFinder::Find(const Demand& demand) {
  const Package* package = catalog_.Find(demand.scope, demand.name);
  for (const std::string& key : machine_.supplied.empty() ? Strings() : NamesOf(demand)) {
    const auto supplied = machine_.supplied.find(key);
    if (supplied == machine_.supplied.end()) continue;
    used_.insert(key);
    FoundInput input{FoundInput::kSupplied, supplied->second[0], supplied->second};
    if (package == nullptr) return input;
    CheckSupplied(key, input, *package, demand);
    input.library = Locate(input, package->libraries, "lib").value_or("");
    return input;
  }
  if (demand.scope == "toolchain") return FoundInput{FoundInput::kBuiltIn, "/usr"};
  if (demand.scope == "extra" && machine_.provided_extras.contains(demand.name)) {
    return FoundInput{FoundInput::kPython, machine_.tools.python.prefix};
  }
  // What the user has installed under that very name is safe to use, though not to fetch.
  if (demand.scope == "unmapped" && demand.as_module) return Distribution(demand.name, {});
  if (package == nullptr) return std::nullopt;
  if (package->HasFiles()) return Search(*package, demand);
  if (!package->pypi.empty()) {
    return Distribution(package->PypiName(machine_.cuda_version[0]), demand.limit);
  }
  if (!package->hook.empty()) return FoundInput{FoundInput::kBuiltIn, "/usr"};
  return std::nullopt;
}

std::string InputFinder::OtherCudaOf(const std::string& name) {
  const Package* package = catalog_.Find("packages", name);
  if (package == nullptr || package->links_cuda.empty()) return "";
  const std::optional<FoundInput> found = Find({.scope = "packages", .name = name});
  const auto library = found ? Locate(*found, {package->links_cuda}, "lib") : std::nullopt;
  if (!library) return "";
  const MappedFile content(*library);
  if (!binary::IsElf(content.bytes())) return "";
  const binary::ElfFile file(content.bytes(), *library);
  const binary::DynamicInfo dynamic(file);
  for (const std::string_view needed : dynamic.needed) {
    if (!needed.starts_with("libcudart.so.") && !needed.starts_with("libcublas.so.")) continue;
    const int major = Version::Leading(needed.substr(needed.find(".so.") + 4))[0];
    if (major != machine_.cuda_version[0]) return fmt::format("{}.0", major);
  }
  return "";
}

Strings InputFinder::Warnings() const {
  Strings warnings(doubts_.begin(), doubts_.end());
  for (const auto& [name, outputs] : machine_.supplied) {
    if (!used_.contains(name)) warnings.push_back("the recipe does not use --input " + name);
  }
  return warnings;
}

std::vector<fs::path> LibraryFoldersOf(const fs::path& prefix) {
  std::vector<fs::path> folders;
  for (const char* name : {"lib64", "lib"}) {
    std::error_code error;
    if (!fs::is_directory(prefix / name, error)) continue;
    if (folders.empty() || !fs::equivalent(folders[0], prefix / name, error)) {
      folders.push_back(prefix / name);
    }
  }
  return folders;
}

}  // namespace kiln::project::recipe
