#include "kernels/ptx.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

namespace kiln::kernels {
namespace {

constexpr auto kNowhere = std::string_view::npos;

bool IsPtxWordChar(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c == '$' || c == '.' || c == '%';
}

// The token at or after `at`, which moves past it. Empty at the end.
std::string_view NextPtxToken(std::string_view ptx, std::size_t& at) {
  while (at < ptx.size()) {
    const std::size_t begin = at;
    const char c = ptx[at++];
    const char next = at < ptx.size() ? ptx[at] : '\0';
    if (c == '/' && (next == '/' || next == '*')) {
      const std::string_view close = next == '/' ? "\n" : "*/";
      at = std::min(ptx.find(close, at + 1), ptx.size() - close.size()) + close.size();
    } else if (c == '"') {
      while (at < ptx.size() && ptx[at] != '"') at += ptx[at] == '\\' ? 2 : 1;
      at = std::min(at + 1, ptx.size());
      return ptx.substr(begin, at - begin);
    } else if (std::isspace(static_cast<unsigned char>(c)) == 0) {
      while (IsPtxWordChar(c) && at < ptx.size() && IsPtxWordChar(ptx[at])) ++at;
      return ptx.substr(begin, at - begin);
    }
  }
  return {};
}

PtxItem::Kind KindOfDirective(std::string_view word) {
  if (word == ".entry") return PtxItem::kKernel;
  if (word == ".func") return PtxItem::kFunction;
  const bool variable = word == ".global" || word == ".const" || word == ".texref" ||
                        word == ".surfref" || word == ".samplerref";
  return variable ? PtxItem::kVariable : PtxItem::kOther;
}

PtxItem ReadPtxItem(std::string_view ptx, std::size_t& at) {
  const std::size_t begin = at;
  std::size_t body = kNowhere;
  PtxItem item;
  int parentheses = 0, braces = 0;
  for (std::string_view token; !(token = NextPtxToken(ptx, at)).empty();) {
    if (body == kNowhere) {
      if (token == ".version" || token == ".target" || token == ".address_size" ||
          token == ".file") {
        at = std::min(ptx.find('\n', at), ptx.size());
        break;
      }
      parentheses += (token == "(") - (token == ")");
      if (item.kind == PtxItem::kOther) item.kind = KindOfDirective(token);
      const bool is_name = std::isalpha(static_cast<unsigned char>(token[0])) != 0 ||
                           token[0] == '_' || token[0] == '$';
      if (item.name.empty() && parentheses == 0 && is_name) item.name = token;
      if (token == "{" || token == "=") body = at - 1;
    }
    braces += (token == "{") - (token == "}");
    // A kernel may have a `.pragma "...";` before its body.
    const bool ends = token == ";" ? item.kind != PtxItem::kKernel
                                   : token == "}" && ptx[body == kNowhere ? begin : body] != '=';
    if (ends && braces == 0) break;
  }
  item.text = ptx.substr(begin, at - begin);
  if (body != kNowhere) item.body = ptx.substr(body, at - body);
  return item;
}

std::optional<KernelId> PlaceholderId(const PtxItem& item) {
  const std::size_t mark = item.body.find(kPlaceholderMark);
  if (item.kind != PtxItem::kKernel || mark == kNowhere) return std::nullopt;
  const std::string_view digits = item.body.substr(mark + kPlaceholderMark.size());
  KernelId id = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), id);
  return id;
}

}  // namespace

std::vector<PtxItem> OutlinePtx(std::string_view ptx) {
  std::vector<PtxItem> items;
  for (std::size_t at = 0; at < ptx.size();) items.push_back(ReadPtxItem(ptx, at));
  return items;
}

void VisitPtxTokens(std::string_view ptx, const std::function<void(std::string_view)>& visit) {
  std::size_t at = 0;
  for (std::string_view token; !(token = NextPtxToken(ptx, at)).empty();) visit(token);
}

std::map<std::string, KernelId> Placeholders(std::string_view ptx) {
  std::map<std::string, KernelId> ids;
  for (const PtxItem& item : OutlinePtx(ptx)) {
    if (const auto id = PlaceholderId(item)) ids.emplace(item.name, *id);
  }
  return ids;
}

Strings CompiledKernels(std::string_view ptx) {
  Strings names;
  for (const PtxItem& item : OutlinePtx(ptx)) {
    if (item.kind == PtxItem::kKernel && !PlaceholderId(item)) names.emplace_back(item.name);
  }
  return names;
}

std::string WithoutPlaceholders(std::string_view ptx) {
  std::string kept;
  for (const PtxItem& item : OutlinePtx(ptx)) {
    if (!PlaceholderId(item)) kept += item.text;
  }
  return kept;
}

std::string CompilerVersion(std::string_view ptx) {
  const std::size_t at = ptx.find(", V");
  if (at == kNowhere) return "";
  return std::string(ptx.substr(at + 3, ptx.find_first_not_of("0123456789.", at + 3) - at - 3));
}

std::string RetargetEmptyPtx(std::string_view ptx, std::string_view arch) {
  const auto depends_on_arch = [](const PtxItem& item) {
    return item.kind != PtxItem::kOther && !item.body.empty();
  };
  constexpr std::string_view kTarget = "\n.target sm_";
  const std::size_t at = ptx.find(kTarget);
  if (at == kNowhere || std::ranges::any_of(OutlinePtx(ptx), depends_on_arch)) return "";
  const std::size_t number = at + kTarget.size();
  return std::string(ptx).replace(number, ptx.find_first_of(",\n", number) - number,
                                  arch.substr(arch.find('_') + 1));
}

}  // namespace kiln::kernels
