// The runtime loads one fat binary for each source file, so a library that has code for a GPU may
// still lack it for some of its kernels. Each is judged by itself.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "audit/gpu_code.h"
#include "audit/kernel_census.h"
#include "audit/rules/rules.h"
#include "binary/gpu_module.h"
#include "binary/offload_bundle.h"
#include "kernels/unit.h"

namespace kiln::audit {
namespace {

using binary::Fatbin;
using binary::FatbinEntry;

std::vector<Fatbin> FatbinsOf(const NativeFile& file) {
  std::vector<Fatbin> fatbins;
  if (file.elf) {
    fatbins = binary::ReadFatbins(*file.elf);
    if (fatbins.empty()) fatbins = binary::ReadFatbins(*file.elf, /*relocatable=*/true);
  } else if (file.macho.empty()) {
    fatbins = binary::ReadFatbins(file.content.bytes(), file.name);
  }
  // The other kinds are inputs to nvJitLink, and are never launched as they are.
  for (Fatbin& fatbin : fatbins) {
    std::erase_if(fatbin.entries, [](const FatbinEntry& entry) {
      return entry.kind != FatbinEntry::Kind::kCubin && entry.kind != FatbinEntry::Kind::kPtx;
    });
  }
  std::erase_if(fatbins, [](const Fatbin& fatbin) { return fatbin.entries.empty(); });
  return fatbins;
}

// A source without kernels still has a fat binary, and `nvcc -shared` adds one that lacks the PTX
// of the others. Nothing is ever launched from those.
bool HasNoKernels(const Fatbin& fatbin, const std::string& file) {
  constexpr std::size_t kLargestEmptyCubin = 16 << 10;
  return std::ranges::all_of(fatbin.entries, [&](const FatbinEntry& entry) {
    if (std::max<std::uint64_t>(entry.stored.size(), entry.unpacked_size) > kLargestEmptyCubin)
      return false;
    try {
      const std::string image = entry.Unpack(file);
      if (entry.kind == FatbinEntry::Kind::kPtx)
        return Contains(image, ".target") && !Contains(image, ".entry");
      return binary::KernelsOfCubin(image, file).empty();
    } catch (const binary::FormatError&) {
      return false;  // Its header is all that is known of it.
    }
  });
}

// The fat binaries of one file that one GPU cannot run.
struct Gap {
  std::string gpu;
  std::size_t total = 0;
  std::size_t count = 0;
  std::set<std::string> images;
  std::set<std::string> sources;
};

bool IsVendors(const NativeFile& file) {
  const LibraryKind kind = KindOfLibrary(file.FileName());
  return kind == LibraryKind::kTorch || kind == LibraryKind::kCuda || kind == LibraryKind::kRocm;
}

// A library of one of several GPU generations, or CUDA versions, is there for other machines.
Severity WholeGapSeverity(const Context& context, const NativeFile& file) {
  if (context.subject.kind != Subject::Kind::kEnvironment) return Severity::kError;
  const std::string name = file.FileName();
  return name == "libtorch_cuda.so" || name == "libtorch_hip.so" ? Severity::kError
                                                                 : Severity::kWarning;
}

void ReportGap(const Context& context, const NativeFile& file, const Gap& gap, Findings& findings) {
  if (gap.count == 0) return;
  const std::string images = ListSome({gap.images.begin(), gap.images.end()}, 12);
  const std::string hint = context.RebuildHint("for that GPU", "--arch " + gap.gpu);
  if (gap.count == gap.total) {
    findings.push_back({"gpu-not-covered", WholeGapSeverity(context, file), file.name,
                        fmt::format("its kernels will not launch on a {} GPU (\"no kernel image is "
                                    "available\"): it has code only for {}",
                                    gap.gpu, images),
                        hint});
    return;
  }
  // Torch and the vendors' libraries choose among their kernels by GPU, and a project may too.
  const bool strict = context.options.gpus.requested && !context.options.after_build &&
                      context.subject.kind != Subject::Kind::kEnvironment;
  const std::string sources = ListSome({gap.sources.begin(), gap.sources.end()});
  findings.push_back(
      {"gpu-partly-covered",
       IsVendors(file) ? Severity::kNote
       : strict        ? Severity::kError
                       : Severity::kWarning,
       file.name,
       fmt::format("the kernels in {} of its {} fat binaries{} will not launch on a {} GPU: they "
                   "have code only for {}",
                   gap.count, gap.total, sources.empty() ? "" : " (" + sources + ")", gap.gpu,
                   images),
       "nothing, if it calls those only on the GPUs they are for; otherwise " + hint});
}

void CheckNvidiaGpu(const Context& context, const NativeFile& file,
                    const std::vector<Fatbin>& fatbins, int gpu, Findings& findings) {
  Gap gap{.gpu = toolchain::CudaArch{gpu}.Text(), .total = fatbins.size()};
  std::size_t through_ptx = 0;
  toolchain::Version driver_needed;
  for (const Fatbin& fatbin : fatbins) {
    const FatbinEntry* best = nullptr;
    for (const FatbinEntry& entry : fatbin.entries) {
      const bool better = best == nullptr || entry.kind == FatbinEntry::Kind::kCubin;
      if (better && RunsOn(entry, gpu)) best = &entry;
    }
    if (best == nullptr) {
      ++gap.count;
      for (const FatbinEntry& entry : fatbin.entries) {
        gap.images.insert(entry.Target());
        if (!entry.source.empty()) gap.sources.insert(fs::path(Trim(entry.source)).filename());
      }
    } else if (best->kind == FatbinEntry::Kind::kPtx) {
      ++through_ptx;
      driver_needed = std::max(driver_needed, DriverForPtx(*best));
    }
  }
  ReportGap(context, file, gap, findings);
  if (through_ptx == 0 || (IsVendors(file) && through_ptx < fatbins.size() / 2)) return;
  const toolchain::Version& driver = context.options.gpus.driver;
  const bool too_new = !driver.empty() && driver < driver_needed;
  findings.push_back(
      {too_new ? "driver-too-old" : "gpu-through-ptx",
       too_new ? WholeGapSeverity(context, file) : Severity::kNote, file.name,
       fmt::format("on a {} GPU, {} of its {} fat binaries have only PTX, which a driver for CUDA "
                   "{} or newer compiles at the first launch{}",
                   gap.gpu, through_ptx, fatbins.size(), driver_needed.Text(),
                   too_new ? "; this one is for CUDA " + driver.Text() : ""),
       (too_new ? "update the driver, or " : "to save that wait, ") +
           context.RebuildHint("for that GPU", "--arch " + gap.gpu)});
}

// A source whose kernels all wait has a fat binary without any, which is not judged.
void CheckWaitingKernels(const Context& context, const NativeFile& file, const std::set<int>& gpus,
                         Findings& findings) {
  const std::optional<Finding> waiting = DescribeWaitingKernels(file, context.options);
  if (!waiting) return;
  findings.push_back(*waiting);
  const std::vector<kernels::Unit> units = kernels::ReadUnits(*file.elf);
  for (const int gpu : gpus) {
    Gap gap{.gpu = toolchain::CudaArch{gpu}.Text(), .total = units.size()};
    for (const kernels::Unit& unit : units) {
      if (unit.texts.empty() || kernels::ChooseTarget(unit, gpu)) continue;
      ++gap.count;
      gap.sources.insert(unit.source);
      for (const kernels::UnitText& text : unit.texts) gap.images.insert(text.arch);
    }
    ReportGap(context, file, gap, findings);
  }
}

void CheckAmdGpu(const Context& context, const NativeFile& file,
                 const std::vector<binary::OffloadBundle>& bundles, const std::string& gpu,
                 Findings& findings) {
  Gap gap{.gpu = gpu, .total = bundles.size()};
  for (const binary::OffloadBundle& bundle : bundles) {
    const auto runs = [&](const std::string& code) { return RunsOnAmd(code, gpu); };
    if (std::ranges::any_of(bundle.targets, runs)) continue;
    ++gap.count;
    gap.images.insert(bundle.targets.begin(), bundle.targets.end());
  }
  ReportGap(context, file, gap, findings);
}

// Within a major version a runtime works with an older driver; across them it does not.
void CheckRuntimeAgainstDriver(const Context& context, const NativeFile& file, Findings& findings) {
  const toolchain::Version& driver = context.options.gpus.driver;
  for (const std::string_view needed : file.Needed()) {
    const std::string name = OriginalLibraryName(needed);
    if (!name.starts_with("libcudart.so.") || driver.empty()) continue;
    const int major = toolchain::Version::Leading(name.substr(name.find(".so.") + 4))[0];
    if (major <= driver[0]) continue;
    findings.push_back(
        {"driver-too-old", WholeGapSeverity(context, file), file.name,
         fmt::format("it uses CUDA {}, but the driver is for CUDA {}", major, driver.Text()),
         "update the driver, or " + context.RebuildHint(fmt::format("with CUDA {}", driver[0]))});
  }
}

}  // namespace

void CheckGpuCode(const Context& context, const NativeFile& file, FileFacts& facts,
                  Findings& findings) {
  std::vector<Fatbin> fatbins = FatbinsOf(file);
  std::vector<binary::OffloadBundle> bundles;
  if (file.elf) bundles = binary::ReadOffloadBundles(*file.elf);
  std::erase_if(bundles,
                [](const binary::OffloadBundle& bundle) { return bundle.targets.empty(); });

  std::map<std::tuple<FatbinEntry::Kind, int, char>, const FatbinEntry*> images;
  for (const Fatbin& fatbin : fatbins) {
    for (const FatbinEntry& entry : fatbin.entries) {
      images[{entry.kind, entry.arch, entry.suffix}] = &entry;
    }
  }
  for (const auto& [order, entry] : images) facts.gpu_images.push_back(entry->Target());
  std::set<std::string> amd;
  for (const auto& bundle : bundles) amd.insert(bundle.targets.begin(), bundle.targets.end());
  facts.gpu_images.insert(facts.gpu_images.end(), amd.begin(), amd.end());

  std::set<int> gpus;
  for (const toolchain::CudaArch& arch : context.options.gpus.nvidia) gpus.insert(arch.number);
  std::erase_if(fatbins, [&](const Fatbin& fatbin) {
    return !gpus.empty() && HasNoKernels(fatbin, file.name);
  });
  for (const int gpu : gpus) CheckNvidiaGpu(context, file, fatbins, gpu, findings);
  CheckWaitingKernels(context, file, gpus, findings);
  for (const std::string& gpu : context.options.gpus.amd) {
    CheckAmdGpu(context, file, bundles, gpu, findings);
  }
  if (!fatbins.empty()) CheckRuntimeAgainstDriver(context, file, findings);
}

}  // namespace kiln::audit
