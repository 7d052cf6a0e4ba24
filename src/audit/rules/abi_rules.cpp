#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "audit/abi.h"
#include "audit/rules/rules.h"
#include "audit/variant_name.h"

namespace kiln::audit {
namespace {

using toolchain::Version;

// The newest that a file may need, and who says so.
struct Limit {
  Version version;  // Empty: no limit.
  Severity severity = Severity::kError;
  std::string origin;
};

// Symbols by the version that they need.
class Requirements {
 public:
  void Add(const Version& version, std::string symbol) {
    symbols_[version].insert(std::move(symbol));
  }
  bool empty() const { return symbols_.empty(); }
  const Version& Highest() const { return symbols_.rbegin()->first; }
  Strings AtHighest() const {
    return {symbols_.rbegin()->second.begin(), symbols_.rbegin()->second.end()};
  }
  std::string StableAbiText() const {
    return empty() ? "" : Highest() == kBeyondAll ? "unstable" : Highest().Text();
  }
  Strings Above(const Limit& limit) const {
    Strings above;
    for (auto at = symbols_.rbegin(); at != symbols_.rend() && !limit.version.empty(); ++at) {
      if (at->first > limit.version)
        above.insert(above.end(), at->second.begin(), at->second.end());
    }
    return above;
  }

 private:
  std::map<Version, std::set<std::string>> symbols_;
};

bool IsVariant(const Context& context) { return context.subject.kind == Subject::Kind::kVariant; }

// The lowest version that `parse` finds among a wheel's tags of one kind.
template <class Parse>
Limit TagLimit(const Context& context, std::string package::WheelName::*tags, Parse parse) {
  Limit limit{.severity = context.ClaimSeverity()};
  if (!context.subject.wheel) return limit;
  for (const std::string& tag : Split(context.subject.wheel->name().*tags, '.')) {
    const std::optional<Version> version = parse(tag);
    if (!version || (!limit.version.empty() && limit.version <= *version)) continue;
    limit.version = *version;
    limit.origin = "the wheel's tag " + tag;
  }
  return limit;
}

Limit ManylinuxLimit(const Context& context) {
  const Version& asked = context.options.policy.manylinux;
  if (!asked.empty()) return {asked, Severity::kError, "the policy " + ManylinuxName(asked)};
  if (IsVariant(context)) return {{{2, 28}}, Severity::kNote, "the Hub's manylinux_2_28"};
  return TagLimit(context, &package::WheelName::platform_tag, ParseManylinux);
}

Limit PythonLimit(const Context& context, const NativeFile& file) {
  const Version& asked = context.options.policy.python_abi;
  if (!asked.empty()) return {asked, Severity::kError, "Python " + asked.Text()};
  const std::string name = file.FileName();
  if (context.subject.wheel && Contains(context.subject.wheel->name().abi_tag, "abi3")) {
    return TagLimit(context, &package::WheelName::python_tag, [](const std::string& tag) {
      return tag.starts_with("cp3") ? Version::Parse("3." + tag.substr(3)) : std::nullopt;
    });
  }
  if (!name.ends_with(".abi3.so")) return {};
  if (!IsVariant(context)) return {{{3, 999}}, context.ClaimSeverity(), "the name .abi3.so"};
  const Version named = VariantName::Parse(context.subject.Name()).python;
  if (named.empty()) return {{{3, 9}}, Severity::kWarning, "the Hub's Python 3.9"};
  return {named, context.ClaimSeverity(), "the variant's name"};
}

Limit TorchLimit(const Context& context) {
  const Version& asked = context.options.policy.torch_abi;
  if (!asked.empty()) return {asked, Severity::kError, "Torch " + asked.Text()};
  if (!IsVariant(context)) return {};
  return {VariantName::Parse(context.subject.Name()).stable_abi, Severity::kError,
          "the variant's name"};
}

Limit MacosLimit(const Context& context) {
  const Version& asked = context.options.policy.macos;
  if (!asked.empty()) return {asked, Severity::kError, "the policy"};
  return TagLimit(context, &package::WheelName::platform_tag, [](const std::string& tag) {
    const Strings parts = Split(tag, '_');
    const bool macos = parts.size() > 3 && parts[0] == "macosx";
    return macos ? Version::Parse(parts[1] + "." + parts[2]) : std::nullopt;
  });
}

Requirements ManylinuxRequirements(const NativeFile& file,
                                   const std::vector<binary::Symbol>& undefined) {
  Requirements requirements;
  const std::string machine = file.elf->MachineName();
  for (const binary::VersionNeed& need : file.dynamic->version_needs) {
    const Version level = ManylinuxLevel(need.version, machine);
    bool named = false;
    for (const binary::Symbol& symbol : undefined) {
      if (symbol.version != need.version) continue;
      requirements.Add(level, fmt::format("{}@{}", symbol.name, symbol.version));
      named = true;
    }
    if (!named) requirements.Add(level, std::string(need.version));
  }
  return requirements;
}

// Libraries that neither the platform, Torch, the GPU's vendor nor the subject itself provides.
Strings OutsideLibraries(const Context& context, const NativeFile& file) {
  Strings outside;
  for (const std::string_view name : file.dynamic->needed) {
    const LibraryKind kind = KindOfLibrary(name);
    const bool shipped = std::ranges::any_of(context.subject.files, [&](const auto& other) {
      return other->dynamic && (other->dynamic->soname == name || other->FileName() == name);
    });
    const bool with_torch = name == "libgomp.so.1" && file.Needs(LibraryKind::kTorch);
    if ((kind == LibraryKind::kOther || kind == LibraryKind::kPython) && !shipped && !with_torch) {
      outside.emplace_back(name);
    }
  }
  return outside;
}

void CheckManylinux(const Context& context, const NativeFile& file,
                    const std::vector<binary::Symbol>& undefined, FileFacts& facts,
                    Findings& findings) {
  const Requirements requirements = ManylinuxRequirements(file, undefined);
  const Version lowest = ManylinuxLevel("", facts.machine);
  const Version level = requirements.empty() ? lowest : requirements.Highest();
  facts.manylinux = ManylinuxName(level);
  if (level > lowest) facts.manylinux_symbols = requirements.AtHighest();

  const Limit limit = ManylinuxLimit(context);
  if (const Strings above = requirements.Above(limit); !above.empty()) {
    const bool tag = context.subject.wheel && context.options.policy.manylinux.empty();
    const std::string rebuild =
        limit.version >= Version{{2, 28}}
            ? context.RebuildHint("for manylinux_2_28", "--portable")
            : context.RebuildHint(fmt::format(
                  "on a system with glibc {}, such as a manylinux image", limit.version.Text()));
    findings.push_back(
        {"manylinux", limit.severity, file.name,
         fmt::format("it needs {}, more than {} allows, for {}",
                     level == kBeyondAll ? "a system outside manylinux" : facts.manylinux,
                     limit.origin, ListSymbols(above)),
         (tag ? fmt::format("`{}` corrects the tag; to keep it, ", context.RepairCommand()) : "") +
             rebuild,
         above});
  }
  if (limit.version.empty()) return;
  if (const Strings outside = OutsideLibraries(context, file); !outside.empty()) {
    findings.push_back(
        {"manylinux-library",
         context.options.policy.manylinux.empty() ? std::min(limit.severity, Severity::kWarning)
                                                  : Severity::kError,
         file.name,
         fmt::format("it needs {}, which {} does not promise", ListSome(outside), limit.origin),
         fmt::format("bundle it with `{}`", context.RepairCommand())});
  }
}

void CheckStableAbis(const Context& context, const NativeFile& file,
                     const std::vector<binary::Symbol>& undefined, FileFacts& facts,
                     Findings& findings) {
  Requirements python, torch;
  for (const binary::Symbol& symbol : undefined) {
    if (const auto since = PythonAbiSince(symbol.name))
      python.Add(*since, std::string(symbol.name));
    if (const auto since = TorchAbiSince(symbol.name)) torch.Add(*since, std::string(symbol.name));
  }
  facts.python_abi = python.StableAbiText();
  facts.torch_abi = torch.StableAbiText();
  const auto check = [&](const char* code, const Requirements& requirements, const Limit& limit,
                         std::string_view purpose) {
    const Strings above = requirements.Above(limit);
    if (above.empty()) return;
    findings.push_back(
        {code, limit.severity, file.name,
         fmt::format("it uses {} outside the stable ABI of {}{}: {}",
                     Counted(above.size(), "symbol"), limit.origin,
                     requirements.Highest() == kBeyondAll
                         ? ""
                         : fmt::format(" (it needs {})", requirements.Highest().Text()),
                     ListSymbols(above)),
         "drop that claim, or " + context.RebuildHint(purpose), above});
  };
  check("python-abi", python, PythonLimit(context, file),
        "with Py_LIMITED_API set to that version");
  check("torch-abi", torch, TorchLimit(context),
        "with only torch/csrc/stable and TORCH_TARGET_VERSION set to that version");
}

void CheckMacos(const Context& context, const NativeFile& file, FileFacts& facts,
                Findings& findings) {
  const Limit limit = MacosLimit(context);
  Version highest;
  for (const binary::MachO& part : file.macho) {
    if (part.is_object) continue;
    const Version minimum{{static_cast<int>(part.minimum_macos >> 16),
                           static_cast<int>(part.minimum_macos >> 8 & 0xff)}};
    highest = std::max(highest, minimum);
    // No Apple processor ran anything older, so a universal wheel's tag speaks of x86_64 alone.
    const Version allowed = std::max(limit.version, Version{{part.machine == "arm64" ? 11 : 0}});
    if (limit.version.empty() || (minimum <= allowed && part.minimum_macos != 0)) continue;
    findings.push_back(
        {"macos-version", limit.severity, file.name,
         part.minimum_macos == 0
             ? fmt::format("its {} code does not say which macOS it needs", part.machine)
             : fmt::format("its {} code needs macOS {}, but {} promises {}", part.machine,
                           minimum.Text(), limit.origin, limit.version.Text()),
         fmt::format("rebuild it on a Mac with MACOSX_DEPLOYMENT_TARGET={}",
                     limit.version.Text())});
  }
  facts.macos = highest.Text();
}

}  // namespace

void CheckAbis(const Context& context, const NativeFile& file, FileFacts& facts,
               Findings& findings) {
  const std::vector<binary::Symbol> undefined = file.Undefined();
  if (file.IsLinkedElf()) CheckManylinux(context, file, undefined, facts, findings);
  if (!file.macho.empty()) CheckMacos(context, file, facts, findings);
  CheckStableAbis(context, file, undefined, facts, findings);
}

}  // namespace kiln::audit
