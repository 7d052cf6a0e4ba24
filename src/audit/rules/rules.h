#pragma once

#include <map>
#include <string>
#include <vector>

#include "audit/audit_options.h"
#include "audit/loader.h"
#include "audit/subject.h"

// The audit's rules, a file for each group. Each appends its findings.
namespace kiln::audit {

// This machine's processor: "x86_64".
const std::string& HostMachine();

struct Context {
  const Subject& subject;
  const AuditOptions& options;

  // How grave it is when a tag or a name promises more than the files keep.
  Severity ClaimSeverity() const;
  // "rebuild it against Torch 2.11.0: `torchkiln build flash-attn==2.8.3`"
  std::string RebuildHint(std::string_view purpose, std::string_view flags = "") const;
  std::string RepairCommand() const;
  std::string TorchName() const;  // "Torch 2.11.0+cu130"
};

// load_rules.cpp: missing libraries and versions, then the symbols.
void CheckLoading(const Context& context, Loader& loader, Findings& findings);
// symbol_rules.cpp: why nothing in `image` defines these references of `file`.
void ExplainUndefined(const Context& context, const NativeFile& file, const LoadedImage& image,
                      const std::vector<binary::Symbol>& references, Findings& findings);

// abi_rules.cpp: manylinux, the stable ABIs and the oldest macOS.
void CheckAbis(const Context& context, const NativeFile& file, FileFacts& facts,
               Findings& findings);
// gpu_rules.cpp
void CheckGpuCode(const Context& context, const NativeFile& file, FileFacts& facts,
                  Findings& findings);
// hygiene_rules.cpp: what should not have been shipped.
void CheckHygiene(const Context& context, const NativeFile& file, Findings& findings);
bool IsWronglyBundled(const NativeFile& file);  // A copy of the driver or of Torch.
void CheckSharedUniqueSymbols(const Context& context, Findings& findings);
// store_rules.cpp: what ties a wheel to the store of the machine that built it.
void CheckStorePaths(const Context& context, Findings& findings);

// package_rules.cpp: a wheel's tags, requirements and RECORD; a variant's name and digest.
void CheckWheel(const Context& context, bool for_this_machine, Findings& findings);
void CheckVariant(const Context& context, bool for_this_machine, Findings& findings);
Finding NoVariantFits(const AuditOptions& options, const std::string& file,
                      const std::string& reasons);

}  // namespace kiln::audit
