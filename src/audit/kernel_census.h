#pragma once

#include <optional>
#include <vector>

#include "audit/audit.h"
#include "audit/native_file.h"
#include "kernels/choice.h"

// How many kernels files have, and how many of them wait to be compiled on demand. A kernel counts
// once, however many architectures and sources have it.
namespace kiln::audit {

struct KernelCensus {
  kernels::KernelNames all;
  kernels::KernelNames waiting;

  void Add(const NativeFile& file);
  // A wheel, a library or a folder. A wheel's answer is kept in the store.
  void Add(store::Store& store, const fs::path& output);
};

// Says how many of the file's kernels wait, and whether they can be compiled here.
std::optional<Finding> DescribeWaitingKernels(const NativeFile& file, const AuditOptions& options);
// The same for the libraries of the packages in a site-packages folder.
Findings FindWaitingKernels(const fs::path& site_packages, const AuditOptions& options);

}  // namespace kiln::audit
