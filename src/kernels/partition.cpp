#include "kernels/partition.h"

#include <algorithm>
#include <charconv>

#include "kernels/ptx.h"
#include "kernels/tokens.h"

namespace kiln::kernels {
namespace {

constexpr std::string_view kDynamicShared = ".extern .shared .align ";
constexpr std::size_t kHeavyTokens = 600;
constexpr std::size_t kTokensOfUnrolledLoop = 200;
constexpr std::size_t kManyInstances = 24;    // Of one template.
constexpr std::size_t kEnoughInstances = 64;  // Of all such.
constexpr std::size_t kInstancesPerPart = 32;
// A part repeats about 2% of its source's work for each architecture. Architectures already run
// side by side, so with more of them fewer parts fill a workstation.
constexpr std::size_t kRunsOfCicc = 18;
constexpr std::size_t kFewestParts = 4;
constexpr std::size_t kMostParts = 9;

prune::Zone ZoneOfHeader(std::string_view file) {
  const bool is_library =
      Contains(file, "/cub/") || Contains(file, "/thrust/") || Contains(file, "/include/ATen/");
  return is_library ? prune::Zone::kLibrary : prune::Zone::kKept;
}

bool LooksHeavy(const Tokens& tokens, Index open) {
  const Index end = tokens.After(open);
  std::size_t weight = end - open;
  for (Index at = open; at < end; ++at) {
    if (IsWord(tokens, at, "cub") || IsWord(tokens, at, "cute") || IsWord(tokens, at, "cutlass"))
      return true;
  }
  const std::string_view body = tokens.text.substr(0, tokens.list[end - 1].offset);
  for (std::size_t at = tokens.list[open].offset;
       (at = body.find("#pragma unroll", at + 1)) != std::string_view::npos;) {
    weight += kTokensOfUnrolledLoop;
  }
  return weight >= kHeavyTokens;
}

bool IsDynamicSharedMemory(const PtxItem& item) {
  return item.kind == PtxItem::kOther && Contains(item.text, kDynamicShared);
}

}  // namespace

std::set<std::string> HeavyTemplates(std::string_view text) {
  const std::optional<Tokens> tokens = prune::Tokenize(text, ZoneOfHeader);
  if (!tokens) return {};
  const std::vector<Definition> definitions = FindDefinitions(*tokens);
  std::map<prune::Symbol, std::size_t> instances;
  for (const Definition& kernel : definitions) {
    if (kernel.is_kernel && kernel.is_template && kernel.name != 0 &&
        tokens->ZoneOf(kernel.open, kernel.open + 1) == prune::Zone::kKept &&
        LooksHeavy(*tokens, kernel.open)) {
      instances[(*tokens)[kernel.name]] = 0;
    }
  }
  if (instances.empty()) return {};
  // A mention in a template may stand for any number of them.
  auto definition = definitions.begin();
  for (Index at = 1; at < tokens->end; ++at) {
    while (definition != definitions.end() && tokens->After(definition->open) <= at) ++definition;
    const auto found = instances.find((*tokens)[at]);
    if (found == instances.end()) continue;
    const bool in_template =
        definition != definitions.end() && definition->is_template && definition->open < at;
    found->second += in_template ? kManyInstances : 1;
  }
  std::set<std::string> names;
  for (const auto& [name, count] : instances) {
    if (count >= kManyInstances) names.emplace(tokens->symbols.Spelling(name));
  }
  return names;
}

std::vector<Instances> GroupByTemplate(const Instances& all,
                                       const std::set<std::string>& templates) {
  std::map<std::string, Instances> by_template;
  for (const auto& [name, id] : all) {
    const auto is_its = [&name = name](const std::string& candidate) {
      return Contains(name, std::to_string(candidate.size()) + candidate + "I");
    };
    const auto found = std::ranges::find_if(templates, is_its);
    if (id != kPlainKernels && found != templates.end()) by_template[*found].emplace(name, id);
  }
  std::vector<Instances> groups;
  std::size_t total = 0;
  for (auto& [name, group] : by_template) {
    if (group.size() < kManyInstances) continue;
    total += group.size();
    groups.push_back(std::move(group));
  }
  return total >= kEnoughInstances ? groups : std::vector<Instances>();
}

std::vector<Instances> Partition(const std::vector<Instances>& groups, std::size_t architectures) {
  std::size_t total = 0;
  for (const Instances& group : groups) total += group.size();
  const std::size_t wanted = std::clamp(kRunsOfCicc / architectures, kFewestParts, kMostParts);
  const std::size_t size = std::max(kInstancesPerPart, (total + wanted - 1) / wanted);
  std::vector<Instances> parts;
  for (const Instances& group : groups) {
    // Dealt out in turn, since instances with like names cost alike.
    const std::size_t first = parts.size(),
                      count = std::max<std::size_t>(1, (group.size() + size / 2) / size);
    parts.resize(first + count);
    std::map<KernelId, std::size_t> turns;
    for (const auto& [name, id] : group) {
      parts[first + turns.emplace(id, turns.size()).first->second % count].emplace(name, id);
    }
  }
  std::erase_if(parts, [](const Instances& part) { return part.empty(); });
  return parts;
}

std::set<std::string> KernelsThatNeedNeighbours(std::string_view ptx) {
  const std::vector<PtxItem> items = OutlinePtx(ptx);
  std::set<std::string_view> of_module = {".callprototype", ".calltargets", ".global", ".const"};
  for (const PtxItem& item : items) {
    if (!IsDynamicSharedMemory(item)) of_module.insert(item.name);
  }
  std::set<std::string> kernels;
  for (const PtxItem& item : items) {
    if (item.kind != PtxItem::kKernel) continue;
    VisitPtxTokens(item.body, [&](std::string_view token) {
      if (token[0] != '%' && of_module.contains(token)) kernels.emplace(item.name);
    });
  }
  return kernels;
}

std::string KernelsAlone(std::string_view ptx) {
  std::string kept;
  const std::string compiled = WithoutPlaceholders(ptx);
  for (const PtxItem& item : OutlinePtx(compiled)) {
    if (item.kind != PtxItem::kVariable && item.kind != PtxItem::kFunction) kept += item.text;
  }
  return kept;
}

DynamicShared StrictestDynamicShared(std::string_view ptx) {
  DynamicShared strictest;
  for (const PtxItem& item : OutlinePtx(ptx)) {
    if (!IsDynamicSharedMemory(item)) continue;
    const std::string_view declaration = item.text.substr(item.text.find(kDynamicShared));
    int alignment = 0;
    std::from_chars(declaration.data() + kDynamicShared.size(),
                    declaration.data() + declaration.size(), alignment);
    if (alignment > strictest.alignment) strictest = {alignment, std::string(declaration)};
  }
  return strictest;
}

std::string Declaring(std::string ptx, const DynamicShared& shared) {
  const std::size_t header_end = std::min(ptx.find('\n', ptx.find(".address_size")), ptx.size());
  return ptx.insert(header_end, "\n" + shared.declaration);
}

}  // namespace kiln::kernels
