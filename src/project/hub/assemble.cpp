#include "project/hub/assemble.h"

#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/version.h"
#include "package/wheel.h"
#include "package/zip.h"

namespace kiln::project::hub {
namespace {

// Every path of this machine that a command may hold, the longest first.
std::vector<compile::Root> PlacesOf(const Plan& plan, const toolchain::Toolchain& tools) {
  std::vector<compile::Root> places = RootsOf(plan);
  places.push_back({"c++", tools.host.cxx});
  places.push_back({"cc", tools.host.cc});
  places.push_back({"python", tools.python.include_dir});
  if (tools.python.torch) places.push_back({"torch", tools.python.torch->root});
  if (tools.cuda) places.push_back({"cuda", tools.cuda->root});
  if (tools.rocm) places.push_back({"rocm", tools.rocm->root});
  std::erase_if(places, [](const compile::Root& place) { return place.path.empty(); });
  std::ranges::stable_sort(places, std::greater(),
                           [](const compile::Root& place) { return place.path.native().size(); });
  return places;
}

std::string WithoutPlaces(Strings argv, const std::vector<compile::Root>& places) {
  for (std::string& argument : argv) {
    const std::size_t start = std::min(argument.find('/'), argument.size());
    const auto place = std::ranges::find_if(places, [&](const compile::Root& root) {
      return IsWithin(argument.substr(start), root.path);
    });
    if (place != places.end()) {
      argument.replace(start, place->path.native().size(), "_kiln/" + place->name);
    }
  }
  return ShellJoin(argv);
}

// Nothing in it depends on the time, the user or where things are.
nlohmann::json Provenance(const Context& context, const Plan& plan) {
  nlohmann::json json = {
      {"format", 1}, {"version", ProgramVersion()}, {"sources_sha256", plan.project.digest.Hex()}};
  if (!plan.target.tools || !plan.link) return json;
  const toolchain::Toolchain& tools = *plan.target.tools;
  const auto record = [&](const char* name, const std::string& version, const fs::path& file) {
    json["tools"][name] = {{"version", version},
                           {"sha256", context.store.FileDigest(file).value_or(Digest{}).Hex()}};
  };
  record("c++", tools.host.Text(), tools.host.cxx);
  if (tools.cuda) record("nvcc", tools.cuda->version.Text(), tools.cuda->Nvcc());
  if (tools.rocm) record("hipcc", tools.rocm->version.Text(), tools.rocm->hipcc);
  if (plan.target.framework == Framework::kTorch) {
    const toolchain::Torch& torch = tools.python.RequireTorch();
    record("torch", torch.full_version, torch.LibraryDir() / "libc10.so");
  }
  for (const char* variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}) {
    const std::string flags = Lookup(context.env, variable);
    if (tools.cuda && !flags.empty()) json["env"][variable] = flags;
  }
  const std::vector<compile::Root> places = PlacesOf(plan, tools);
  for (const PlannedCommand& command : plan.compiles) {
    json["commands"].push_back(WithoutPlaces(command.argv, places));
  }
  json["commands"].push_back(WithoutPlaces(plan.link->argv, places));
  return json;
}

// In the zip layout, _ops.py and the module stay beside the archive, where the loader also looks.
void WritePackage(const Context& context, const Plan& plan, const fs::path& folder) {
  const Manifest& manifest = plan.project.manifest;
  std::vector<package::PackedEntry> members;
  for (const fs::path& file : plan.project.package_files) {
    const fs::path name = file.lexically_relative(manifest.PackageDir());
    const std::string bytes = ReadFile(plan.project.root / file);
    if (manifest.zip_layout && name.extension() != ".so") {
      members.push_back(package::Deflate(name, S_IFREG | 0644, bytes));
    } else {
      WriteFile(folder / name, bytes);
    }
  }
  if (!manifest.zip_layout) return;
  // Python finds a folder without __init__.py only if the archive lists it.
  std::set<std::string> folders;
  std::vector<package::ZipEntry> entries;
  for (const package::PackedEntry& member : members) {
    entries.push_back(member.entry);
    for (fs::path at = member.entry.name; (at = at.parent_path()).has_filename();)
      folders.insert(at);
  }
  for (const std::string& name : folders) entries.push_back({name + "/", S_IFDIR | 0755});
  MakeDirectories(folder);
  package::WriteZip(folder / (plan.ops_name + ".zip"), entries,
                    package::SourceDateEpoch(context.env));
}

}  // namespace

std::vector<compile::Root> RootsOf(const Plan& plan) {
  std::vector<compile::Root> roots = {{"source", plan.project.root}, {"build", plan.build_dir}};
  for (const Dependency& found : plan.dependencies) {
    for (std::size_t i = 0; i < found.include_dirs.size(); ++i) {
      roots.push_back({found.name + "." + std::to_string(i), found.include_dirs[i]});
    }
  }
  if (!plan.target.tvm_ffi.empty()) roots.push_back({"tvm_ffi", plan.target.tvm_ffi});
  return roots;
}

void AssembleVariant(const Context& context, const Plan& plan, const fs::path& folder) {
  const Manifest& manifest = plan.project.manifest;
  const std::string& backend = plan.target.backend;
  WritePackage(context, plan, folder);
  WriteFile(folder / "_ops.py", plan.generated.at(plan.OpsFile()));
  if (plan.link) {
    WriteFile(folder / plan.link->output.filename(), ReadFile(plan.link->output), true);
  }
  package::WriteVariantMetadata(
      folder,
      {.name = manifest.name,
       .id = plan.ops_name,
       .version = manifest.version,
       .license = manifest.license,
       .upstream = manifest.upstream,
       .source = manifest.source,
       .python_depends = ForBackend(manifest.python_depends, backend),
       .kernel_depends = ForBackend(manifest.kernel_depends, backend),
       .backend = backend,
       .archs = plan.link ? plan.units.built_archs : ForBackend(manifest.declared_archs, backend),
       .zip_layout = manifest.zip_layout},
      Provenance(context, plan));
}

}  // namespace kiln::project::hub
