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
  return modules;
}

// All that is loaded, which leaves out debug information. The functions serve to name a difference.
binary::GpuModule ReadCodeObject(std::string_view bytes) {
  const binary::ElfFile file(bytes, "a code object");
  binary::GpuModule module;
  for (const binary::Section& section : file.sections()) {
    if ((section.flags & SHF_ALLOC) != 0)
      module.data.emplace(section.name, std::to_string(section.size) + std::string(section.bytes));
  }
  for (const binary::Symbol& symbol : file.Symbols()) {
    if (symbol.type != STT_FUNC || symbol.section == 0) continue;
    const binary::Section& section = file.sections().at(symbol.section);
    module.functions[std::string(symbol.name)].code =
        section.bytes.substr(symbol.value - section.address, symbol.size);
  }
  return module;
}

}  // namespace

Strings CompareCodeObjects(const engine::Files& pruned, const engine::Files& whole) {
  Strings differences;
  for (const auto& [target, code] : whole) {
    for (const std::string& difference : binary::CompareGpuModules(
             ReadCodeObject(pruned.at(target).Read()), ReadCodeObject(code.Read()))) {
      differences.push_back(target + ": " + difference);
    }
  }
  return differences;
}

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
