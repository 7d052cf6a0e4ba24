#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/text.h"

// What a cubin or a PTX text means to the GPU, in a form that can be compared. It leaves out the
// order of kernels, the numbers of symbols and of local labels such as `$str$4`, debug information
// and notes on the tools.
namespace kiln::binary {

struct GpuFunction {
  bool is_kernel = false;
  std::string code;        // With the targets of its relocations, and its own constants.
  std::string attributes;  // Registers, stack, shared memory, parameters, launch bounds.
  bool operator==(const GpuFunction&) const = default;
};

struct GpuModule {
  std::map<std::string, GpuFunction> functions;  // By mangled name.
  std::multimap<std::string, std::string> data;  // Variables, literals and constant banks.
};

// `file` is for messages. Throws FormatError.
GpuModule ReadCubin(std::string_view bytes, const std::string& file);
GpuModule ReadPtx(std::string_view text);

// The mangled names alone, which is much quicker.
Strings KernelsOfCubin(std::string_view bytes, const std::string& file);

// The differences as sentences, kernels first: "the kernel f(int*) has other machine code".
Strings CompareGpuModules(const GpuModule& actual, const GpuModule& expected);

}  // namespace kiln::binary
