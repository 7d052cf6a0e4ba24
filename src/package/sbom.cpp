#include "package/sbom.h"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/hash.h"
#include "base/version.h"
#include "binary/elf.h"

namespace kiln::package {
namespace {

using Json = nlohmann::json;

Json Component(const char* type, const std::string& name, const std::string& version = "") {
  Json component = {{"type", type}, {"name", name}};
  if (!version.empty()) component["version"] = version;
  return component;
}

Json PythonPackage(const std::string& name, const std::string& version) {
  Json component = Component("library", name, version);
  component["purl"] = fmt::format("pkg:pypi/{}@{}", NormalizeName(name),
                                  ReplaceAll(ReplaceAll(version, "+", "%2B"), "!", "%21"));
  return component;
}

std::string TextField(const Json& record, const char* name) {
  return record.contains(name) && record[name].is_string() ? record[name].get<std::string>() : "";
}

Json BuildTools(const Json& record) {
  Json tools = Json::array({Component("application", "torchkiln", std::string(ProgramVersion()))});
  const auto add = [&](const std::string& name, const std::string& version) {
    if (!version.empty()) tools.push_back(Component("application", name, version));
  };
  if (const Strings words = SplitAny(TextField(record, "compiler")); !words.empty()) {
    add(words.front(), words.back());
  }
  add("nvcc", TextField(record, "cuda"));
  add("hipcc", TextField(record, "rocm"));
  add("python", TextField(record, "python"));
  return tools;
}

// Components by reference, and what each depends on.
class Inventory {
 public:
  void Add(const std::string& user, const std::string& reference, Json component) {
    component["bom-ref"] = reference;
    components_.emplace(reference, std::move(component));
    depends_[user].insert(reference);
  }

  // A library of that name in the wheel is the one that gets loaded.
  void AddNativeFiles(const std::string& root, const Wheel& wheel) {
    std::map<std::string, std::string> bundled;
    std::map<std::string, Strings> needs;
    for (const std::string& file : wheel.Files()) {
      if (!binary::IsElf(wheel.Peek(file, 64))) continue;
      const MappedFile content = wheel.Map(file);
      const std::string reference = "file:" + file;
      Json component = Component("file", file);
      component["hashes"] = {{{"alg", "SHA-256"}, {"content", HashBytes(content.bytes()).Hex()}}};
      Add(root, reference, std::move(component));
      bundled[fs::path(file).filename()] = reference;
      needs[reference] = NeededLibraries(content.bytes(), file);
    }
    for (const auto& [user, names] : needs) {
      for (const std::string& name : names) {
        if (bundled.contains(name)) {
          depends_[user].insert(bundled[name]);
        } else {
          Add(user, "library:" + name, Component("library", name));
        }
      }
    }
  }

  bool empty() const { return components_.empty(); }

  void WriteTo(Json& document) const {
    Json& components = document["components"] = Json::array();
    for (const auto& [reference, component] : components_) components.push_back(component);
    Json& dependencies = document["dependencies"] = Json::array();
    for (const auto& [user, used] : depends_) {
      dependencies.push_back({{"ref", user}, {"dependsOn", used}});
    }
  }

 private:
  static Strings NeededLibraries(std::string_view bytes, const std::string& name) {
    try {
      const binary::ElfFile file(bytes, name);
      const binary::DynamicInfo dynamic(file);
      return {dynamic.needed.begin(), dynamic.needed.end()};
    } catch (const binary::FormatError&) {
      return {};  // The audit reports a damaged file.
    }
  }

  std::map<std::string, Json> components_;
  std::map<std::string, std::set<std::string>> depends_;
};

}  // namespace

void WriteSbom(Wheel& wheel) {
  const std::string record_file = wheel.dist_info() + "/torchkiln.json";
  const Json record =
      Json::parse(wheel.Has(record_file) ? wheel.Read(record_file) : "{}", nullptr, false);
  const Metadata metadata = wheel.ReadMetadata();
  Json subject = PythonPackage(metadata.Get("Name"), metadata.Get("Version"));
  const std::string root = subject["bom-ref"] = subject["purl"];
  if (const std::string license = metadata.Get("License-Expression"); !license.empty()) {
    subject["licenses"] = {{{"expression", license}}};
  }

  Inventory inventory;
  inventory.AddNativeFiles(root, wheel);
  if (const std::string torch = TextField(record, "torch"); !torch.empty() && !inventory.empty()) {
    inventory.Add(root, "torch", PythonPackage("torch", torch));
  }
  const bool has_gpu_code = record.contains("gpu_archs") && !record["gpu_archs"].empty();
  for (const auto& [field, name] : {std::pair{"cuda", "CUDA Toolkit"}, {"rocm", "ROCm"}}) {
    if (const std::string version = TextField(record, field); has_gpu_code && !version.empty()) {
      inventory.Add(root, field, Component("library", name, version));
    }
  }

  Json document = {{"bomFormat", "CycloneDX"}, {"specVersion", "1.6"}, {"version", 1}};
  document["metadata"]["component"] = subject;
  document["metadata"]["tools"]["components"] = BuildTools(record);
  inventory.WriteTo(document);
  wheel.AddMetadataFile(kSbomFile,
                        document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace kiln::package
