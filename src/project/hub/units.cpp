#include "project/hub/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "project/hub/capabilities.h"

namespace kiln::project::hub {
namespace {

using toolchain::ArchTexts;
using toolchain::CudaArch;
using toolchain::CudaArchs;

// nullopt for headers and whatever else is only listed.
std::optional<Language> LanguageOf(const fs::path& file) {
  static const std::map<fs::path, Language> languages = {
      {".c", Language::kC},     {".cc", Language::kCxx},     {".cpp", Language::kCxx},
      {".cxx", Language::kCxx}, {".mm", Language::kCxx},     {".cu", Language::kGpu},
      {".hip", Language::kGpu}, {".metal", Language::kMetal}};
  const auto found = languages.find(file.extension());
  return found == languages.end() ? std::nullopt : std::optional(found->second);
}

void RequireSource(const Project& project, const SourceName& source) {
  std::error_code error;
  if (fs::is_regular_file(project.root / source.path, error)) return;
  const Strings present(project.native_files.begin(), project.native_files.end());
  const std::string guess = ClosestMatch(source.path.native(), present);
  throw InputError(fmt::format("{}: there is no file {}", source.place, source.path.string()),
                   guess.empty()
                       ? "`src` lists each file by its path from build.toml, without globs"
                       : fmt::format("did you mean '{}'?", guess));
}

void AppendMissing(Strings& list, const Strings& more) {
  for (const std::string& item : more) {
    if (std::ranges::count(list, item) == 0) list.push_back(item);
  }
}

class UnitCollector {
 public:
  UnitCollector(const Project& project, const Target& target) : project_(project), target_(target) {
    if (target.tools) tools_ = *target.tools;
    result_.covered_archs = tools_.Archs();
  }

  void Add(const Section& section) {
    if (section.rust) {
      throw InputError(fmt::format("{}: [{}] is written in Rust, which cannot be built yet",
                                   section.place, section.name),
                       "build this backend with the Hub's kernel-builder");
    }
    if (tools_.cuda && tools_.cuda->version < section.cuda_minver) {
      log::Note(fmt::format("leaving out [{}], which needs CUDA {}", section.name,
                            section.cuda_minver.Text()));
      return;
    }
    const CudaArchs cuda_archs = CudaArchsOf(section);
    const Strings rocm_archs = RocmArchsOf(section);
    AppendMissing(result_.depends, section.depends);
    for (const SourceName& source : section.sources) {
      RequireSource(project_, source);
      const std::optional<Language> language = LanguageOf(source.path);
      if (!language) continue;
      if (language == Language::kGpu && !tools_.cuda && !tools_.rocm) {
        throw InputError(fmt::format("{}: the {} backend cannot compile {}", source.place,
                                     target_.backend, source.path.string()),
                         "list it in a section whose backend is cuda or rocm");
      }
      Unit& unit = UnitFor(source.path, *language);
      unit.binding |= section.backend.empty();
      AppendMissing(unit.includes, section.includes);
      AddFlags(section, unit);
      if (language != Language::kGpu) continue;
      unit.cuda_archs.insert(unit.cuda_archs.end(), cuda_archs.begin(), cuda_archs.end());
      unit.cuda_archs = toolchain::Merged(unit.cuda_archs);
      AppendMissing(unit.rocm_archs, rocm_archs);
      first_section_.emplace(source.path, &section);
    }
  }

  Units Finish() {
    std::erase(result_.depends, "torch");
    ReportGaps();
    for (Unit& unit : result_.units) {
      if (unit.language == Language::kGpu && unit.cuda_archs.empty() && unit.rocm_archs.empty()) {
        BuildForOwnGpu(*first_section_.at(unit.source), unit);
      }
      AppendMissing(result_.built_archs,
                    tools_.cuda ? ArchTexts(unit.cuda_archs) : unit.rocm_archs);
    }
    std::ranges::sort(result_.built_archs);
    return std::move(result_);
  }

 private:
  // A section that will not run on some of the chosen architectures.
  struct Gap {
    const Section* section;
    Strings offered;
    Strings dropped;
  };

  Unit& UnitFor(const fs::path& source, Language language) {
    const auto found = std::ranges::find(result_.units, source, &Unit::source);
    return found != result_.units.end() ? *found
                                        : result_.units.emplace_back(Unit{source, language});
  }

  void AddFlags(const Section& section, Unit& unit) const {
    Strings flags = unit.language == Language::kCxx ? section.cxx_flags : Strings{};
    if (unit.language == Language::kGpu || target_.backend == "xpu") {
      flags.insert(flags.end(), section.gpu_flags.begin(), section.gpu_flags.end());
    }
    if (flags != unit.flags) unit.flags.insert(unit.flags.end(), flags.begin(), flags.end());
  }

  CudaArchs CudaArchsOf(const Section& section) {
    if (!tools_.cuda || !section.cuda_archs) return tools_.cuda_archs;
    const CudaArchs matched =
        MatchCapabilities(*section.cuda_archs, tools_.cuda_archs, tools_.cuda->supported);
    Strings dropped;
    for (const CudaArch& arch : tools_.cuda_archs) {
      if (!RunsOn(matched, arch.number)) dropped.push_back(arch.Text());
    }
    Narrow(section, ArchTexts(*section.cuda_archs), dropped);
    if (dropped.empty() && matched != tools_.cuda_archs) {
      log::Note(fmt::format("[{}] lists its capabilities, so it is built for {}", section.name,
                            Join(ArchTexts(matched), " ")));
    }
    return toolchain::CheckArchs(matched, *tools_.cuda, section.place);
  }

  Strings RocmArchsOf(const Section& section) {
    if (!tools_.rocm || !section.rocm_archs) return tools_.rocm_archs;
    Strings matched;
    Strings dropped;
    for (const std::string& arch : tools_.rocm_archs) {
      const bool offered = std::ranges::count(*section.rocm_archs, Split(arch, ':')[0]) > 0;
      (offered ? matched : dropped).push_back(arch);
    }
    Narrow(section, *section.rocm_archs, dropped);
    return matched;
  }

  void Narrow(const Section& section, const Strings& offered, const Strings& dropped) {
    for (const std::string& arch : tools_.Archs()) {
      if (std::ranges::count(dropped, arch) == 0) served_.push_back(arch);
    }
    if (!dropped.empty()) gaps_.push_back({&section, offered, dropped});
    for (const std::string& arch : dropped) std::erase(result_.covered_archs, arch);
  }

  // Attention kernels have a section for each GPU generation, and choose one when they run. So a
  // gap is a fault only where no other section fills it.
  void ReportGaps() const {
    const bool any_runs = std::ranges::any_of(result_.units, [](const Unit& unit) {
      return !unit.cuda_archs.empty() || !unit.rocm_archs.empty();
    });
    for (const auto& [section, offered, dropped] : gaps_) {
      if (!any_runs && !first_section_.empty()) {
        throw InputError(
            fmt::format("{}: [{}] has an empty set of {}: it lists {}, and the build is for {}",
                        section->place, section->name,
                        tools_.cuda ? "capabilities" : "architectures", Join(offered, " "),
                        Join(dropped, " ")),
            "add one that it lists to --arch, or extend its list");
      }
      const std::string gap =
          fmt::format("{}: [{}] lists only {}, so its kernels will not run on {}", section->place,
                      section->name, Join(offered, " "), Join(dropped, " "));
      const auto served = [&](const std::string& arch) {
        return std::ranges::count(served_, arch) != 0;
      };
      if (std::ranges::all_of(dropped, served)) {
        log::Note(gap + "; another section will");
      } else {
        log::Warn(gap);
      }
    }
  }

  // The binding refers to its functions, so it cannot be left out. One target is the least work.
  void BuildForOwnGpu(const Section& section, Unit& unit) const {
    for (const CudaArch& arch : section.cuda_archs.value_or(CudaArchs())) {
      if (!tools_.cuda || !unit.cuda_archs.empty()) break;
      const CudaArch known = toolchain::InToolkitsTerms({arch.number, arch.suffix}, *tools_.cuda);
      if (tools_.cuda->Supports(known)) unit.cuda_archs = {known};
    }
    if (tools_.rocm && section.rocm_archs && !section.rocm_archs->empty()) {
      unit.rocm_archs = {section.rocm_archs->front()};
    }
    if (!unit.cuda_archs.empty() || !unit.rocm_archs.empty()) return;
    throw InputError(
        fmt::format("{}: [{}] lists no architecture that this toolkit can build for", section.place,
                    section.name),
        "use another toolkit; a section with a `cuda-minver` is left out by older ones");
  }

  const Project& project_;
  const Target& target_;
  toolchain::Toolchain tools_;
  Units result_;
  std::vector<Gap> gaps_;
  Strings served_;  // The chosen architectures on which some section that has a list runs.
  std::map<fs::path, const Section*> first_section_;  // Of each GPU source.
};

}  // namespace

Units CollectUnits(const Project& project, const Target& target) {
  if (target.framework == Framework::kPythonOnly) return {};
  UnitCollector collector(project, target);
  for (const Section& section : project.manifest.kernels) {
    if (section.backend == target.backend) collector.Add(section);
  }
  collector.Add(project.manifest.binding);
  return collector.Finish();
}

}  // namespace kiln::project::hub
