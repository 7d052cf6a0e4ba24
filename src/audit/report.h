#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace kiln::audit {

enum class Severity { kNote, kWarning, kError };

struct Finding {
  std::string code;  // Stable; docs/audit.md lists them all.
  Severity severity = Severity::kError;
  std::string file;
  std::string message;  // The cause. It may have several lines.
  std::string hint;     // The next step.
  Strings symbols;      // All that it is about, mangled; the message names only a few.
};

using Findings = std::vector<Finding>;

// What one native file is and needs, whatever the target.
struct FileFacts {
  std::string file;
  std::string format;  // "elf", "mach-o", "fatbin"
  std::string machine;
  Strings needed;
  std::string manylinux;      // "manylinux_2_28", or "linux" if it meets no level.
  Strings manylinux_symbols;  // Those that set that level, as "fstat@GLIBC_2.33".
  std::string macos;
  // The oldest stable ABI that has all it uses; "unstable" if none has; "" if it uses nothing.
  std::string python_abi;
  std::string torch_abi;
  Strings gpu_images;  // "sm_90a", "compute_80", "gfx942"
};

struct Report {
  std::string kind;  // "library", "wheel", "variant", "variants", "folder", "environment"
  bool loading_checked = true;
  std::string manylinux;  // The highest level that any file needs.
  Strings gpu_archs;      // "8.0", "9.0+PTX", "gfx942"
  std::vector<FileFacts> files;
  Findings findings;  // The gravest first.
};

std::string_view SeverityName(Severity severity);
int Count(const Findings& findings, Severity severity);
void SortFindings(Findings& findings);

// Names come from the audited files, and must not be able to drive a terminal.
std::string Printable(std::string text);
// "error[gpu-not-covered] a.so: ...\n  hint: ...\n"
std::string FormatFinding(const Finding& finding);
// "a, b, c and 4 more"
std::string ListSome(const Strings& items, std::size_t most = 4);
// The same for symbols, which may end in "@VERSION": demangled, without parameters.
std::string ListSymbols(const Strings& symbols);
// "1 symbol", "2 symbols"
std::string Counted(std::size_t count, std::string_view noun);

}  // namespace kiln::audit
