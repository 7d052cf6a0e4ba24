#include "compile/safety/gpu_check.h"

#include <algorithm>
#include <map>

#include "binary/fatbin.h"
#include "binary/gpu_module.h"

namespace kiln::compile {
namespace {

binary::GpuModule OpaqueModule(std::string bytes) {
  return {.data = {{"as a whole", std::move(bytes)}}};
}

// By target. A source that was compiled in parts has several fat binaries.
std::map<std::string, binary::GpuModule> GpuModulesOf(std::string_view object) {
  using Kind = binary::FatbinEntry::Kind;
  const binary::ElfFile file(object, "an object");
  std::map<std::string, binary::GpuModule> modules;
  for (const bool relocatable : {false, true}) {
    for (const binary::Fatbin& fatbin : binary::ReadFatbins(file, relocatable)) {
      for (const binary::FatbinEntry& entry : fatbin.entries) {
        const std::string code = entry.Unpack(file.name());
        binary::GpuModule part = entry.kind == Kind::kCubin ? binary::ReadCubin(code, file.name())
                                 : entry.kind == Kind::kPtx ? binary::ReadPtx(code)
                                                            : OpaqueModule(code);
        binary::GpuModule& module = modules[entry.Target()];
        module.functions.merge(part.functions);
        for (const auto& [name, content] : part.data) {
          const auto [first, last] = module.data.equal_range(name);
          if (std::none_of(first, last,
                           [&content = content](auto& known) { return known.second == content; }))
            module.data.emplace(name, content);
        }
      }
    }
  }
  if (const binary::Section* bundle = file.FindSection(".hip_fatbin")) {
    modules["HIP"] = OpaqueModule(std::string(bundle->bytes));
  }
  return modules;
}

}  // namespace

Strings CompareGpuCode(std::string_view pruned, std::string_view whole) {
  if (pruned == whole) return {};
  auto ours = GpuModulesOf(pruned);
  auto theirs = GpuModulesOf(whole);
  for (const auto& [target, module] : ours) theirs.try_emplace(target);
  Strings differences;
  for (const auto& [target, module] : theirs) {
    for (const std::string& difference : binary::CompareGpuModules(ours[target], module)) {
      differences.push_back(target + ": " + difference);
    }
  }
  return differences;
}

}  // namespace kiln::compile
