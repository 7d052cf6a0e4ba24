#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

// Chooses which kernels of a preprocessed CUDA source are compiled, with no knowledge of types.
// The body of each kernel is put under a condition:
//
//   template <int N> __global__ void f(float* p) {
//     constexpr auto id = hash(__PRETTY_FUNCTION__);
//     if constexpr (wanted<id>) { p[0] = N; } else { asm("// torchkiln placeholder %0" :: "n"(id));
//     }
//   }
//
// A discarded body is never instantiated. With nothing wanted, the host code is complete, and the
// PTX has a placeholder with the id of each instance (ptx.h). Two instances that print the same
// name share an id, and are compiled together.
namespace kiln::kernels {

using KernelId = std::uint64_t;

// The one id of all kernels that are no instances of a template.
inline constexpr KernelId kPlainKernels = 0;
inline constexpr std::string_view kPlaceholderMark = "// torchkiln placeholder ";

// Nothing if the text defines no kernel template. Every line keeps its number, and only what
// follows a kernel's opening brace on the same line moves to another column. `with_wrappers`
// counts a kernel that only wraps a class template (tokens.h) as an instance.
std::optional<std::string> GuardKernels(std::string_view text, bool with_wrappers = false);

// The text to compile, from a guarded one.
std::string SelectKernels(std::string_view guarded, const std::set<KernelId>& wanted);
std::string SelectAllInstances(std::string_view guarded);

}  // namespace kiln::kernels
