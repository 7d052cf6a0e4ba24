#include "prune/host_bodies.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <span>
#include <utility>

#include "prune/line_marker.h"
#include "prune/survey.h"

namespace kiln::prune {
namespace {

std::string Placeholder() { return std::string(kDroppedBodyTrap) + "_at"; }

// cudafe++ rewrites each use of one, and a missed one would still compile.
bool HasManagedVariable(const Tokens& tokens) {
  for (Index at = 1; at < tokens.end; ++at) {
    if (tokens[at] != kAttribute) continue;
    for (Index word = at; word < tokens.After(at + 1); ++word) {
      if (IsName(tokens[word]) && Contains(tokens.symbols.Spelling(tokens[word]), "managed"))
        return true;
    }
  }
  return false;
}

class BodyRemover {
 public:
  explicit BodyRemover(const Outline& outline)
      : outline_(outline),
        tokens_(outline.tokens),
        survey_(outline, {}),
        is_gpu_name_(tokens_.symbols.size()) {
    for (const Decl& decl : outline.decls) {
      if (!decl.Has(Decl::kOnDevice)) continue;
      if (decl.Has(Decl::kIsKernel) ||
          (decl.kind == Decl::kVariable && !decl.Has(Decl::kIsConstexpr))) {
        is_gpu_name_[decl.name] = true;
      }
      for (Index at = decl.begin; decl.kind == Decl::kOpaque && at < decl.end; ++at) {
        is_gpu_name_[tokens_[at]] = IsName(tokens_[at]);
      }
    }
  }

  WithoutHostBodies Run() {
    // Compilers name the translation unit after the first line.
    const std::string_view text = tokens_.text;
    std::size_t copied = text.find('\n') + 1;
    const std::string_view first_line = text.substr(0, copied);
    if (!LineMarker::Parse(Trim(first_line))) return {std::string(text)};
    WithoutHostBodies result{fmt::format(
        "{0}# 1 \"<built-in>\" 3\nextern \"C\" __attribute__((noreturn)) void {1}(int);\n{0}",
        first_line, Placeholder())};
    int count = 0;
    for (DeclId id = 0; id < outline_.decls.size(); ++id) {
      const Index brace = MovableBody(id);
      if (brace == 0) continue;
      const std::size_t begin = tokens_.list[brace].offset + 1;
      const std::size_t end = tokens_.list[tokens_.list[brace].match].offset;
      result.text += text.substr(copied, begin - copied);
      result.text += fmt::format("{}({});", Placeholder(), count++);
      AppendLinesOnly(begin, end, result.text);
      result.bodies += text.substr(begin, end - begin);
      result.bodies += '\0';
      copied = end;
    }
    if (count == 0) return {std::string(text)};
    result.text += text.substr(copied);
    return result;
  }

 private:
  // The `{` of the function's last block, or 0. A constructor's initialisers stay.
  Index MovableBody(DeclId id) const {
    const Decl& decl = outline_.decls[id];
    if (!survey_.IsHostOnlyDefinition(id) || tokens_[decl.end - 1] != '}') return 0;
    Index brace = decl.body;
    while (tokens_.After(brace) < decl.end) brace = tokens_.After(brace);
    if (tokens_[brace] != '{' || brace + 2 == decl.end) return 0;
    // cudafe++ rewrites launches and lambdas for the GPU, and on-demand kernels look for variables.
    for (Index at = brace; at < decl.end; ++at) {
      if (tokens_[at] == kAttribute || is_gpu_name_[tokens_[at]]) return 0;
    }
    const std::size_t begin = tokens_.list[brace].offset;
    const std::size_t end = tokens_.list[decl.end - 1].offset;
    const std::string_view body = tokens_.text.substr(begin, end - begin);
    const auto only_counts_lines = [&](const Directive& directive) {
      const auto marker = LineMarker::Parse(LineOf(directive));
      return marker && !marker->enters && !marker->returns;
    };
    const bool is_plain = !Contains(body, "<<<") && !Contains(body, "__nv_") &&
                          body.find('\0') == std::string_view::npos &&
                          std::ranges::all_of(DirectivesIn(begin, end), only_counts_lines);
    return is_plain ? brace : 0;
  }

  std::span<const Directive> DirectivesIn(std::size_t begin, std::size_t end) const {
    const auto from = [&](std::size_t offset) {
      return std::ranges::lower_bound(tokens_.directives, offset, {}, &Directive::begin);
    };
    return {from(begin), from(end)};
  }

  std::string_view LineOf(const Directive& directive) const {
    return tokens_.text.substr(directive.begin, directive.end - directive.begin);
  }

  // The newlines and line markers of a stretch.
  void AppendLinesOnly(std::size_t begin, std::size_t end, std::string& text) const {
    const auto newlines_until = [&](std::size_t offset) {
      text.append(std::ranges::count(tokens_.text.substr(begin, offset - begin), '\n'), '\n');
    };
    for (const Directive& marker : DirectivesIn(begin, end)) {
      newlines_until(marker.begin);
      text += LineOf(marker);
      begin = marker.end;
    }
    newlines_until(end);
  }

  const Outline& outline_;
  const Tokens& tokens_;
  const Survey survey_;
  std::vector<bool> is_gpu_name_;  // By symbol: of a kernel or a variable on the GPU.
};

}  // namespace

WithoutHostBodies SetHostBodiesAside(std::string_view text, const ZoneOfFile& zone_of) {
  const std::optional<Tokens> tokens = Tokenize(text, zone_of);
  if (!tokens || tokens->symbols.Find(Placeholder()) != kEnd || HasManagedVariable(*tokens))
    return {std::string(text)};
  const Outline outline(*tokens);
  return outline.understood ? BodyRemover(outline).Run() : WithoutHostBodies{std::string(text)};
}

std::string PutHostBodiesBack(std::string_view generated, std::string_view bodies) {
  const Strings list = Split(bodies, '\0');
  const std::string call = Placeholder() + "(";
  std::string text;
  std::size_t copied = 0;
  for (std::size_t at = 0; (at = generated.find(call, at)) != std::string_view::npos;) {
    const std::size_t start = std::exchange(at, at + call.size());
    std::size_t number = 0;
    const auto [after, error] =
        std::from_chars(generated.data() + at, generated.data() + generated.size(), number);
    at = after - generated.data();
    if (error != std::errc() || number + 1 >= list.size() ||
        !generated.substr(at).starts_with(");"))
      continue;
    text += generated.substr(copied, start - copied);
    text += list[number];
    copied = at + 2;
  }
  text += generated.substr(copied);
  return text;
}

}  // namespace kiln::prune
