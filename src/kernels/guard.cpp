#include "kernels/guard.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "kernels/tokens.h"

namespace kiln::kernels {
namespace {

// It poses as a system header, so that no warning option objects to it. nvcc's front end takes
// `if constexpr` in C++14 too, with warning 2912, and the host compiler never sees a kernel's body.
constexpr std::string_view kGuardPrelude = R"(# 1 "<torchkiln>" 3
#pragma nv_diag_suppress 2912
__attribute__((host)) __attribute__((device))
constexpr unsigned long long __kiln_hash(const char* name) {
  unsigned long long hash = 14695981039346656037ULL;
  for (; *name; ++name) hash = (hash ^ static_cast<unsigned char>(*name)) * 1099511628211ULL;
  return hash >> 1 | 1;
}
)";

std::string WithSelection(std::string_view guarded, bool by_default,
                          const std::set<KernelId>& exceptions) {
  // The first line names the source, and is repeated to return to it.
  const std::string_view first_line = guarded.substr(0, guarded.find('\n') + 1);
  std::string text(first_line.starts_with("# ") ? first_line : "");
  text += kGuardPrelude;
  constexpr std::string_view kValue = "{ static constexpr bool value = ";
  text += fmt::format("template <unsigned long long> struct __kiln_wanted {}{}; }};\n", kValue,
                      by_default);
  for (const KernelId id : exceptions) {
    text +=
        fmt::format("template <> struct __kiln_wanted<{}ULL> {}{}; }};\n", id, kValue, !by_default);
  }
  return text.append(guarded);
}

}  // namespace

std::optional<std::string> GuardKernels(std::string_view text, bool with_wrappers) {
  const std::optional<Tokens> tokens = TokenizeAll(text);
  if (!tokens) return std::nullopt;
  std::vector<Definition> bodies = FindDefinitions(*tokens);
  std::erase_if(bodies, [](const Definition& definition) { return !definition.is_kernel; });
  const auto has_own_id = [&](const Definition& body) {
    return body.is_template || (with_wrappers && body.wraps_template);
  };
  if (std::ranges::none_of(bodies, has_own_id)) return std::nullopt;
  std::string guarded;
  std::size_t copied = 0;
  const auto copy_through = [&](Index brace) {
    const std::size_t end = tokens->list[brace].offset + 1;
    guarded += text.substr(copied, end - copied);
    copied = end;
  };
  for (const Definition& body : bodies) {
    copy_through(body.open);
    guarded += fmt::format(
        " constexpr unsigned long long __kiln_id = {};"
        " if constexpr (::__kiln_wanted<__kiln_id>::value) {{",
        has_own_id(body) ? "::__kiln_hash(__PRETTY_FUNCTION__)" : "0");
    copy_through(tokens->After(body.open) - 1);
    guarded += fmt::format(R"( else {{ asm volatile("{}%0\n\ttrap;" :: "n"(__kiln_id)); }} }})",
                           kPlaceholderMark);
  }
  return guarded.append(text.substr(copied));
}

std::string SelectKernels(std::string_view guarded, const std::set<KernelId>& wanted) {
  return WithSelection(guarded, false, wanted);
}

std::string SelectAllInstances(std::string_view guarded) {
  return WithSelection(guarded, true, {kPlainKernels});
}

}  // namespace kiln::kernels
