// The editions of build.toml, told apart by their shape:
//   1  [general] holds only `name`, and kernels have a `language`.
//   2  Kernels have a `backend`.
//   3  [general] lists `backends`.
//   4  `version`, `license` and a framework table are required.
//   5  [general] says `edition = 5`.
//   6  Kernels have a `language` again, such as "cpp-cuda", in place of `backend`.
#include "project/hub/manifest.h"

#include <fmt/core.h>

#include <algorithm>

#include "toolchain/backend.h"

namespace kiln::project::hub {

namespace {

std::vector<const TomlValue*> FrameworkTables(const TomlValue& file) {
  std::vector<const TomlValue*> tables;
  for (const char* key : {"torch", "torch-noarch", "mlx-noarch", "tvm-ffi"}) {
    if (const TomlValue* table = file.Find(key)) tables.push_back(table);
  }
  return tables;
}

int DetectEdition(const TomlValue& file) {
  const TomlValue& general = file.Require("general");
  if (const TomlValue* edition = general.Find("edition")) {
    if (edition->Integer() == 5 || edition->Integer() == 6) return edition->Integer();
    edition->Refuse(
        fmt::format("is {}, which is not supported", edition->Integer()),
        "write edition = 5 or 6, or upgrade torchkiln; editions 1 to 4 have no such key");
  }
  if (general.Find("backends") != nullptr) {
    const bool complete = general.Find("version") != nullptr &&
                          general.Find("license") != nullptr && !FrameworkTables(file).empty();
    return complete ? 4 : 3;
  }
  const TomlValue* kernels = file.Find("kernel");
  const bool has_backend =
      kernels != nullptr && std::ranges::any_of(kernels->Table(), [](const TomlValue& kernel) {
        return kernel.Find("backend") != nullptr;
      });
  return has_backend || general.Table().size() > 1 ? 2 : 1;
}

void ReadName(const TomlValue& value, Manifest& manifest) {
  const std::string modern = ToLower(ReplaceAll(value.String(), "_", "-"));
  manifest.name = manifest.edition <= 3 ? modern : value.String();
  manifest.module_name = ReplaceAll(value.String(), "-", "_");
  if (IsKernelName(manifest.name)) return;
  value.Refuse(fmt::format("is '{}', which the Hub does not take", value.String()),
               IsKernelName(modern)
                   ? fmt::format("did you mean '{}'?", modern)
                   : "use two or more of a-z, 0-9 and '-', starting with a letter");
}

std::vector<package::KernelDependency> ReadKernelDepends(const TomlValue* list) {
  std::vector<package::KernelDependency> dependencies;
  if (list == nullptr) return dependencies;
  for (const TomlValue& item : list->Array()) {
    item.AllowOnly({"repo-id", "version", "revision"});
    const TomlValue* version = item.Find("version");
    if ((version == nullptr) == (item.Find("revision") == nullptr)) {
      item.Refuse("needs exactly one of 'version' and 'revision'");
    }
    dependencies.push_back({item.Require("repo-id").String(),
                            version != nullptr ? std::optional(version->Integer()) : std::nullopt,
                            item.StringOr("revision")});
  }
  return dependencies;
}

void ReadBackendTables(const TomlValue& general, Manifest& manifest) {
  const std::map<std::string, Strings> python_depends = {
      {"cuda", {"nvidia-cutlass-dsl"}}, {"xpu", {"onednn"}}, {"neuron", {"nki"}}, {"tpu", {}}};
  for (const auto& [backend, choices] : python_depends) {
    const TomlValue* table = general.Find(backend);
    if (table == nullptr) continue;
    Strings keys = {"python-depends", "kernel-depends"};
    if (backend == "cuda") {
      keys.insert(keys.end(), {"minver", "maxver"});
      manifest.cuda = {ReadVersionOr(*table, "minver"), ReadVersionOr(*table, "maxver")};
    }
    table->AllowOnly(keys);
    manifest.python_depends[backend] = ReadChoices(table->Find("python-depends"), choices);
    manifest.kernel_depends[backend] = ReadKernelDepends(table->Find("kernel-depends"));
  }
}

void ReadOldGeneral(const TomlValue& general, Manifest& manifest) {
  general.AllowOnly({"name", "universal", "cuda-minver", "cuda-maxver", "python-depends", "hub",
                     "backends", "edition"});  // The last two are absent, but worth suggesting.
  manifest.cuda = {ReadVersionOr(general, "cuda-minver"), ReadVersionOr(general, "cuda-maxver")};
  for (const std::string& name :
       ReadChoices(general.Find("python-depends"), {"einops", "nvidia-cutlass-dsl"})) {
    manifest.python_depends[name == "einops" ? "" : "cuda"].push_back(name);
  }
}

void ReadGeneral(const TomlValue& general, Manifest& manifest) {
  Strings keys = {
      "name",           "edition",        "version", "license", "backends", "upstream", "source",
      "python-depends", "kernel-depends", "hub",     "cuda",    "xpu",      "neuron",   "tpu"};
  if (manifest.edition >= 6) keys.emplace_back("build-layout");
  general.AllowOnly(keys);
  if (const TomlValue* layout = general.Find("build-layout")) {
    manifest.zip_layout = ReadChoice(*layout, {"files", "zip"}) == "zip";
  }
  const auto field = [&](const char* key) {
    return manifest.edition >= 5 ? &general.Require(key) : general.Find(key);
  };
  if (const TomlValue* version = field("version")) {
    manifest.version = version->Integer();
    if (manifest.version < 0) version->Refuse("is negative", "start at 1");
  }
  if (const TomlValue* license = field("license")) manifest.license = license->String();
  manifest.upstream = general.StringOr("upstream");
  manifest.source = general.StringOr("source");
  manifest.backends = ReadChoices(&general.Require("backends"), toolchain::BackendNames());
  manifest.python_depends[""] =
      ReadChoices(general.Find("python-depends"), {"einops", "helion", "tvm-ffi"});
  manifest.kernel_depends[""] = ReadKernelDepends(general.Find("kernel-depends"));
  ReadBackendTables(general, manifest);
}

void ReadTorchTable(const TomlValue& table, Manifest& manifest) {
  Strings keys = {"src", "include", "cxx-flags", "pyext", "minver", "maxver", "stable-abi"};
  if (manifest.edition == 1) keys.emplace_back("universal");
  table.AllowOnly(keys);
  manifest.framework = Framework::kTorch;
  manifest.torch = {ReadVersionOr(table, "minver"), ReadVersionOr(table, "maxver")};
  const TomlValue* stable = table.Find("stable-abi");
  if (stable == nullptr) return;
  if (stable->kind() != TomlValue::Kind::kTable) {
    manifest.stable_abi[""] = ReadVersion(*stable);
    return;
  }
  stable->AllowOnly(toolchain::BackendNames());
  for (const TomlValue& entry : stable->Table()) {
    manifest.stable_abi[entry.key()] = ReadVersion(entry);
  }
}

void ReadFramework(const TomlValue& file, Manifest& manifest) {
  const std::vector<const TomlValue*> tables = FrameworkTables(file);
  if (tables.empty() && manifest.edition >= 5) {
    file.Refuse("has no framework table", "add [torch], [torch-noarch] or [tvm-ffi]");
  }
  if (tables.empty()) return;
  const TomlValue& table = *tables[0];
  if (tables.size() > 1) {
    tables[1]->Refuse(fmt::format("cannot be used together with [{}]", table.key()), "keep one");
  }
  if (table.key() == "torch") {
    ReadTorchTable(table, manifest);
  } else if (table.key() == "tvm-ffi") {
    table.AllowOnly({"src", "include", "cxx-flags", "pyext"});
    if (manifest.edition < 6) table.Require("src");
    manifest.framework = Framework::kTvmFfi;
  } else if (table.key() == "mlx-noarch") {
    table.AllowOnly({"pyext"});
    if (manifest.backends != Strings{"metal"}) {
      table.Refuse("supports only the metal backend", R"(write backends = ["metal"])");
    }
    manifest.mlx = true;
  } else {
    table.AllowOnly(
        {"pyext", "cuda-capabilities", "cuda_capabilities", "rocm-archs", "rocm_archs"});
    manifest.declared_archs["cuda"] =
        table.StringListOr("cuda-capabilities", table.StringListOr("cuda_capabilities"));
    manifest.declared_archs["rocm"] =
        table.StringListOr("rocm-archs", table.StringListOr("rocm_archs"));
  }
  manifest.binding = ReadBindingSection(table);
  manifest.package_extensions = table.StringListOr("pyext", manifest.package_extensions);
}

// Before edition 3 the backends are those of the kernels, or all of them for a "universal" project.
void InferBackends(const TomlValue& file, Manifest& manifest) {
  const TomlValue* table = file.Find(manifest.edition == 1 ? "torch" : "general");
  const TomlValue* universal = table != nullptr ? table->Find("universal") : nullptr;
  if (universal != nullptr && universal->Boolean()) {
    manifest.framework = Framework::kPythonOnly;
    manifest.backends = toolchain::BackendNames();
    return;
  }
  if (manifest.kernels.empty()) {
    file.Require("general").Refuse("has no 'backends'", R"(add one, such as backends = ["cuda"])");
  }
  file.Require("torch");
  for (const Section& kernel : manifest.kernels) {
    if (std::ranges::count(manifest.backends, kernel.backend) == 0) {
      manifest.backends.push_back(kernel.backend);
    }
  }
}

}  // namespace

bool VersionRange::Holds(const toolchain::Version& version) const {
  toolchain::Version cut = version;
  cut.parts.resize(std::max<std::size_t>(max.parts.size(), 2));
  return version >= min && (max.empty() || cut <= max);
}

std::string VersionRange::Text() const {
  if (max.empty()) return min.Text() + " or newer";
  return min.empty() ? max.Text() + " or older" : min.Text() + " to " + max.Text();
}

bool IsKernelName(std::string_view name) {
  return name.size() >= 2 && name.front() >= 'a' && name.back() != '-' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

std::string ImportNameOf(const std::string& dependency) {
  if (dependency == "onednn") return "";
  return dependency == "nvidia-cutlass-dsl" ? "cutlass" : ReplaceAll(dependency, "-", "_");
}

fs::path ManifestPath(const fs::path& source) {
  return (fs::is_directory(source) ? source / "build.toml" : source).lexically_normal();
}

Manifest ReadManifest(const fs::path& path) {
  const TomlValue file = TomlValue::Read(path);
  file.AllowOnly({"general", "torch", "torch-noarch", "mlx-noarch", "tvm-ffi", "kernel"});
  Manifest manifest{.path = path, .edition = DetectEdition(file)};
  const TomlValue& general = file.Require("general");
  (manifest.edition <= 2 ? ReadOldGeneral : ReadGeneral)(general, manifest);
  ReadName(general.Require("name"), manifest);
  if (const TomlValue* hub = general.Find("hub")) hub->AllowOnly({"repo-id", "branch"});
  ReadFramework(file, manifest);
  if (const TomlValue* kernels = file.Find("kernel")) {
    for (const TomlValue& table : kernels->Table()) {
      for (Section& section : ReadKernelSections(table, manifest.edition)) {
        manifest.kernels.push_back(std::move(section));
      }
    }
  }
  if (manifest.edition <= 2) InferBackends(file, manifest);
  if (manifest.backends.empty())
    general.Require("backends").Refuse("is empty", "list at least one");
  return manifest;
}

}  // namespace kiln::project::hub
