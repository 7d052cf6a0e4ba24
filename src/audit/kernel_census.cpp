#include "audit/kernel_census.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "audit/distributions.h"
#include "audit/subject.h"
#include "base/log.h"
#include "binary/fatbin.h"
#include "binary/gpu_module.h"
#include "kernels/ptx.h"
#include "kernels/unit.h"
#include "store/fields.h"
#include "toolchain/device_compiler.h"

namespace kiln::audit {
namespace {

// By a wheel's digest: the names of all its kernels and of those that wait, as two packed lists.
constexpr store::Table kCensusTable{"census-1"};

// Every image of a fat binary has the same kernels.
Strings KernelsOfFatbin(const binary::Fatbin& fatbin, const std::string& file) {
  using Kind = binary::FatbinEntry::Kind;
  for (const binary::FatbinEntry& entry : fatbin.entries) {
    if (entry.kind != Kind::kCubin && entry.kind != Kind::kPtx) continue;
    const std::string image = entry.Unpack(file);
    return entry.kind == Kind::kPtx ? kernels::CompiledKernels(image)
                                    : binary::KernelsOfCubin(image, file);
  }
  return {};
}

}  // namespace

void KernelCensus::Add(const NativeFile& file) {
  if (!file.elf) return;
  for (const kernels::Unit& unit : kernels::ReadUnits(*file.elf)) {
    for (const kernels::Instance& kernel : unit.kernels) {
      all.insert(kernel.name);
      if (!kernel.ready) waiting.insert(kernel.name);
    }
  }
  try {
    for (const binary::Fatbin& fatbin : binary::ReadFatbins(*file.elf)) {
      for (std::string& name : KernelsOfFatbin(fatbin, file.name)) all.insert(std::move(name));
    }
  } catch (const binary::FormatError& error) {
    log::Detail(fmt::format("not all kernels were counted: {}", error.what()));
  }
}

void KernelCensus::Add(store::Store& store, const fs::path& output) {
  const std::optional<Digest> digest =
      output.extension() == ".whl" ? store.FileDigest(output) : std::nullopt;
  std::optional<Strings> lists;
  if (digest) lists = store::UnpackFields(store.GetRecord(kCensusTable, *digest).value_or(""));
  if (!lists || lists->size() != 2) {
    KernelCensus own;
    // A recipe's output may be any file.
    const Subject subject = fs::is_directory(output) ? OpenFiles(output, ListFiles(output))
                            : digest                 ? OpenSubject(output, "/site-packages")
                                     : OpenFiles(output.parent_path(), {output.filename()});
    for (const auto& file : subject.files) own.Add(*file);
    lists = {Join({own.all.begin(), own.all.end()}, "\n"),
             Join({own.waiting.begin(), own.waiting.end()}, "\n")};
    if (digest) store.PutRecord(kCensusTable, *digest, store::PackFields(*lists));
  }
  for (std::string& name : SplitAny(lists->at(0))) all.insert(std::move(name));
  for (std::string& name : SplitAny(lists->at(1))) waiting.insert(std::move(name));
}

std::optional<Finding> DescribeWaitingKernels(const NativeFile& file, const AuditOptions& options) {
  if (!file.elf) return std::nullopt;
  std::set<std::string> versions;
  for (const kernels::Unit& unit : kernels::ReadUnits(*file.elf)) {
    if (!std::ranges::all_of(unit.kernels, &kernels::Instance::ready))
      versions.insert(unit.compiler);
  }
  if (versions.empty()) return std::nullopt;
  KernelCensus census;
  census.Add(file);
  Finding finding{
      "kernels-waiting", Severity::kNote, file.name,
      fmt::format("{} of its {} wait to be compiled on demand", census.waiting.size(),
                  Counted(census.all.size(), "kernel")),
      "each is compiled at its first use, with torchkiln on PATH; `torchkiln warm` does so now"};
  if (options.after_build) return finding;
  for (const std::string& version : versions) {
    if (const auto compiler = toolchain::FindDeviceCompiler(version, options.env)) {
      finding.message += fmt::format("; they can be compiled here, by nvcc {} in {}", version,
                                     compiler->home.string());
      continue;
    }
    finding.code = "kernels-need-compiler";
    finding.severity = Severity::kWarning;
    finding.message +=
        fmt::format("; they cannot be compiled here, since nvcc {} was not found", version);
    finding.hint = "name that toolkit in CUDA_HOME, or let `torchkiln warm` install it";
  }
  return finding;
}

Findings FindWaitingKernels(const fs::path& site_packages, const AuditOptions& options) {
  std::vector<fs::path> libraries;
  for (const Distribution& distribution : FindDistributions(site_packages)) {
    for (const package::RecordRow& row : distribution.Record()) {
      if (row.path.ends_with(".so")) libraries.emplace_back(row.path);
    }
  }
  Findings findings;
  const Subject subject = OpenFiles(site_packages, libraries);
  for (const auto& file : subject.files) {
    if (auto finding = DescribeWaitingKernels(*file, options))
      findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace kiln::audit
