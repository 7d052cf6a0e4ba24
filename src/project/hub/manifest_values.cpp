#include "project/hub/manifest_values.h"

#include <fmt/core.h>

#include <algorithm>

#include "project/hub/depends.h"

namespace kiln::project::hub {
namespace {

// The keys that only one backend's sections may have.
const std::map<std::string, Strings>& BackendKeys() {
  static const std::map<std::string, Strings> keys = {
      {"cpu", {}},
      {"cuda", {"cuda-capabilities", "cuda-flags", "cuda-minver"}},
      {"metal", {}},
      {"rocm", {"rocm-archs", "hip-flags"}},
      {"xpu", {"sycl-flags"}},
  };
  return keys;
}

toolchain::CudaArchs ReadCapabilities(const TomlValue& list) {
  toolchain::CudaArchs archs;
  for (const TomlValue& item : list.Array()) {
    const std::optional<toolchain::CudaArch> arch = toolchain::ParseCudaArch(item.String());
    if (!arch) {
      item.Refuse(fmt::format("is '{}', which is not a compute capability", item.String()),
                  R"(write them as "8.0", "9.0a" or "12.0+PTX")");
    }
    archs.push_back(*arch);
  }
  return toolchain::Merged(std::move(archs));
}

void CheckSectionKeys(const TomlValue& table, const std::string& backend, const char* tag) {
  Strings allowed = {tag, "src", "depends", "include", "cxx-flags"};
  for (const auto& [owner, keys] : BackendKeys()) {
    for (const std::string& key : keys) {
      if (owner == backend) allowed.push_back(key);
      if (const TomlValue* stray = table.Find(key); stray != nullptr && owner != backend) {
        stray->Refuse(fmt::format("belongs to the {} backend, not to {}", owner, backend),
                      "remove it, or move it to a section of that backend");
      }
    }
  }
  table.AllowOnly(allowed);
}

Section ReadKernelSection(const TomlValue& table, const std::string& backend) {
  Section section = ReadBindingSection(table);
  section.name = "kernel." + table.key();
  section.backend = backend;
  if (section.sources.empty()) table.Require("src").Refuse("is empty", "list the kernel's files");
  section.depends = ReadChoices(&table.Require("depends"), KnownDependencies());
  for (const char* key : {"cuda-flags", "hip-flags", "sycl-flags"}) {
    section.gpu_flags = table.StringListOr(key, section.gpu_flags);
  }
  if (const TomlValue* list = table.Find("cuda-capabilities")) {
    section.cuda_archs = ReadCapabilities(*list);
  }
  if (const TomlValue* list = table.Find("rocm-archs")) section.rocm_archs = list->StringList();
  section.cuda_minver = ReadVersionOr(table, "cuda-minver");
  return section;
}

Section ReadSectionOfLanguage(const TomlValue& table) {
  if (const TomlValue* old = table.Find("backend")) {
    old->Refuse("is `language` since edition 6",
                fmt::format(R"(write language = "cpp-{}")", old->String()));
  }
  const std::string& language = ReadChoice(
      table.Require("language"), {"cpp-cpu", "cpp-cuda", "cpp-metal", "cpp-rocm", "cpp-xpu",
                                  "rust-cpu", "rust-cuda-oxide", "rust-cutile"});
  if (language.starts_with("rust-")) {
    return {.name = "kernel." + table.key(),
            .place = table.place(),
            .backend = language == "rust-cpu" ? "cpu" : "cuda",
            .rust = true};
  }
  const std::string backend = language.substr(language.find('-') + 1);
  CheckSectionKeys(table, backend, "language");
  return ReadKernelSection(table, backend);
}

}  // namespace

toolchain::Version ReadVersion(const TomlValue& value) {
  if (const auto version = toolchain::Version::Parse(value.String())) return *version;
  value.Refuse(fmt::format("is '{}', which is not a version", value.String()),
               R"(write integers joined by dots, such as "12.8")");
}

toolchain::Version ReadVersionOr(const TomlValue& table, std::string_view key) {
  const TomlValue* value = table.Find(key);
  return value != nullptr ? ReadVersion(*value) : toolchain::Version{};
}

const std::string& ReadChoice(const TomlValue& value, const Strings& choices) {
  if (std::ranges::count(choices, value.String()) > 0) return value.String();
  const std::string guess = ClosestMatch(value.String(), choices);
  std::string hint = choices.empty() ? "remove it" : "choose from " + Join(choices, ", ");
  if (!guess.empty()) hint = fmt::format("did you mean '{}'? Or {}", guess, hint);
  value.Refuse(fmt::format("cannot be '{}'", value.String()), hint);
}

Strings ReadChoices(const TomlValue* list, const Strings& choices) {
  Strings chosen;
  if (list == nullptr) return chosen;
  for (const TomlValue& item : list->Array()) chosen.push_back(ReadChoice(item, choices));
  return chosen;
}

Section ReadBindingSection(const TomlValue& table) {
  Section section{.name = table.key(),
                  .place = table.place(),
                  .includes = table.StringListOr("include"),
                  .cxx_flags = table.StringListOr("cxx-flags")};
  if (const TomlValue* list = table.Find("src")) {
    for (const TomlValue& item : list->Array()) {
      const fs::path path = fs::path(item.String()).lexically_normal();
      if (path.empty() || path.is_absolute() || *path.begin() == "..") {
        item.Refuse(fmt::format("is '{}', which is not inside the project", item.String()),
                    "give paths from the folder that holds build.toml");
      }
      section.sources.push_back({path, item.place()});
    }
  }
  return section;
}

std::vector<Section> ReadKernelSections(const TomlValue& table, int edition) {
  if (edition >= 6) return {ReadSectionOfLanguage(table)};
  if (edition > 1) {
    const std::string& backend =
        ReadChoice(table.Require("backend"), {"cpu", "cuda", "metal", "rocm", "xpu"});
    CheckSectionKeys(table, backend, "backend");
    return {ReadKernelSection(table, backend)};
  }
  table.AllowOnly({"language", "src", "depends", "include", "cuda-capabilities", "rocm-archs"});
  const TomlValue* given = table.Find("language");
  const std::string language =
      given != nullptr ? ReadChoice(*given, {"cuda", "cuda-hipify", "metal"}) : "cuda";
  std::vector<Section> sections = {
      ReadKernelSection(table, language == "metal" ? "metal" : "cuda")};
  if (language == "cuda-hipify") sections.push_back(ReadKernelSection(table, "rocm"));
  return sections;
}

}  // namespace kiln::project::hub
