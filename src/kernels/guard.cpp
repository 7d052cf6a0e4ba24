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

struct KernelBody {
  Index open;
  bool is_template;
};

// Braces in a declaration's head, as in `enable_if_t<T{}>`.
bool IsPartOfHead(const Tokens& tokens, Index brace) {
  const prune::Symbol next = tokens[tokens.After(brace)];
  return next == '{' || next == '>' || next == ',' || next == '(' || next == '.' ||
         next == prune::kAndAnd || next == prune::kOrOr;
}

// A kernel is defined at namespace scope. One that is not recognised is always compiled.
std::vector<KernelBody> FindKernelBodies(const Tokens& tokens) {
  std::vector<KernelBody> bodies;
  bool is_kernel = false, is_template = false, opens_scope = false;
  for (Index at = 1; at < tokens.end;) {
    const prune::Symbol symbol = tokens[at];
    if (symbol == prune::kRequires && tokens[at + 1] == prune::kRequires) {
      at = tokens.After(tokens[at + 2] == '(' ? tokens.After(at + 2) : at + 2);
      continue;
    }
    is_kernel = is_kernel || IsAttribute(tokens, at, "global");
    is_template = is_template ||
                  (symbol == prune::kTemplate && tokens[at + 1] == '<' && tokens[at + 2] != '>');
    opens_scope = opens_scope || symbol == prune::kNamespace ||
                  (symbol == prune::kExtern && tokens[at + 2] == '{');
    const bool enters = symbol == '{' && opens_scope;
    const bool ends =
        symbol == ';' || symbol == '}' || enters || (symbol == '{' && !IsPartOfHead(tokens, at));
    if (ends && symbol == '{' && is_kernel) bodies.push_back({at, is_template});
    if (ends) is_kernel = is_template = opens_scope = false;
    at = enters ? at + 1 : tokens.After(at);
  }
  return bodies;
}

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

std::optional<std::string> GuardKernels(std::string_view text) {
  const std::optional<Tokens> tokens = TokenizeAll(text);
  if (!tokens) return std::nullopt;
  const std::vector<KernelBody> bodies = FindKernelBodies(*tokens);
  if (std::ranges::none_of(bodies, &KernelBody::is_template)) return std::nullopt;
  std::string guarded;
  std::size_t copied = 0;
  const auto copy_through = [&](Index brace) {
    const std::size_t end = tokens->list[brace].offset + 1;
    guarded += text.substr(copied, end - copied);
    copied = end;
  };
  for (const KernelBody& body : bodies) {
    copy_through(body.open);
    guarded += fmt::format(
        " constexpr unsigned long long __kiln_id = {};"
        " if constexpr (::__kiln_wanted<__kiln_id>::value) {{",
        body.is_template ? "::__kiln_hash(__PRETTY_FUNCTION__)" : "0");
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
