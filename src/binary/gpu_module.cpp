#include "binary/gpu_module.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <set>
#include <vector>

#include "binary/demangle.h"
#include "binary/elf.h"

namespace kiln::binary {
namespace {

constexpr std::string_view kDigits = "0123456789";

// "$str$4" gives "$str". Empty unless the compiler numbers such labels from the top of the text.
std::string_view LiteralStem(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of(kDigits) + 1);
  if (stem == "$str" || stem == "$str$") return "$str";
  const bool is_numbered = stem != name && (stem == "__unnamed_" || stem.ends_with('$'));
  return is_numbered ? stem : "";
}

bool IsKernel(const Symbol& symbol) {
  constexpr std::uint8_t kEntry = 0x10;
  return symbol.type == STT_FUNC && (symbol.other & kEntry) != 0;
}

class CubinReader {
 public:
  CubinReader(std::string_view bytes, const std::string& file)
      : file_(bytes, file), symbols_(file_.Symbols()) {}

  GpuModule Read() {
    for (const Section& section : file_.sections()) {
      const std::string_view name = section.name;
      // The Mercury sections hold the same code again, for later GPUs of the family.
      if (name.starts_with(".nv.merc") || name.starts_with(".nv.capmerc")) continue;
      const std::string_view owner = OwnerOf(section);
      if (name.starts_with(".nv.info")) {
        ReadAttributes(section, owner);
      } else if (!owner.empty() && (section.flags & SHF_ALLOC) != 0) {
        parts_[owner].insert(
            fmt::format("{} {} {}", name, section.flags, Describe(section, 0, section.size)));
      } else if (name.starts_with(".nv.constant") || name == ".nv.compat" ||
                 name.starts_with(".nv.shared")) {
        // Code holds offsets into these, so their layout counts too.
        module_.data.emplace(name, Describe(section, 0, section.size));
      }
    }
    for (const Symbol& symbol : symbols_) AddSymbol(symbol);
    for (auto& [name, function] : module_.functions) {
      for (const std::string& part : parts_[name]) {
        (part.starts_with(".text.") || part.starts_with(".nv.constant2") ? function.code
                                                                         : function.attributes) +=
            part;
      }
    }
    return std::move(module_);
  }

 private:
  // The function that a section belongs to, if any.
  std::string_view OwnerOf(const Section& section) const {
    constexpr std::string_view kText = ".text.";
    const bool is_linked = !section.name.starts_with(kText) && section.info != 0 &&
                           section.info < file_.sections().size();
    const std::string_view name = is_linked ? file_.sections()[section.info].name : section.name;
    return name.starts_with(kText) ? name.substr(kText.size()) : "";
  }

  void AddSymbol(const Symbol& symbol) {
    if (symbol.section == 0 || symbol.type == STT_SECTION) return;
    const Section& section = file_.sections()[symbol.section];
    const std::string_view owner = OwnerOf(section);
    if (symbol.name == owner) {
      module_.functions[std::string(owner)].is_kernel = IsKernel(symbol);
    } else if (owner.empty()) {
      const std::string_view stem = LiteralStem(symbol.name);
      const std::uint64_t place = section.name.starts_with(".nv.constant") ? symbol.value : 0;
      module_.data.emplace(stem.empty() ? symbol.name : stem,
                           fmt::format("{} {} {} {}", section.name, place, symbol.other,
                                       Describe(section, symbol.value, symbol.size)));
    }
  }

  static std::string_view BytesAt(const Section& section, std::uint64_t start, std::uint64_t size) {
    return section.bytes.substr(std::min<std::uint64_t>(start, section.bytes.size()), size);
  }

  // A literal goes by its content, and a subroutine by its place in its kernel.
  std::string NameOf(std::uint32_t index) const {
    if (index >= symbols_.size()) throw FormatError(file_.name(), "it names a missing symbol");
    const Symbol& symbol = symbols_[index];
    const Section& section = file_.sections()[symbol.section];
    if (symbol.type == STT_FUNC && symbol.section != 0) {
      return fmt::format("{}+{}", section.name, symbol.value);
    }
    const std::string_view stem = LiteralStem(symbol.name);
    if (stem.empty()) return std::string(symbol.name);
    return fmt::format("{}={}", stem, BytesAt(section, symbol.value, symbol.size));
  }

  std::string Describe(const Section& section, std::uint64_t start, std::uint64_t size) {
    const auto [known, is_new] = relocations_.try_emplace(section.index);
    if (is_new) {
      for (const Relocation& relocation : file_.Relocations(section)) {
        known->second.emplace(relocation.offset, relocation);
      }
    }
    std::string text = fmt::format("{} {}", size, BytesAt(section, start, size));
    for (auto at = known->second.lower_bound(start);
         at != known->second.end() && at->first - start < size; ++at) {
      const Relocation& relocation = at->second;
      text += fmt::format("\n{} {} {}+{}", at->first - start, relocation.type,
                          NameOf(relocation.symbol), relocation.addend);
    }
    return text;
  }

  // A list of records: a format, a kind, and 16 bits that are a value or the length of one.
  void ReadAttributes(const Section& section, std::string_view owner) {
    constexpr std::uint8_t kHasLength = 4, kParameterBank = 0x0a, kExterns = 0x0f;
    for (Reader records(section.bytes, file_.name(), "a list of attributes");
         records.remaining() != 0;) {
      const std::uint8_t format = records.U8();
      const std::uint8_t kind = records.U8();
      const std::uint16_t number = records.U16();
      Reader value(records.Take(format == kHasLength ? number : 0), file_.name(), "an attribute");
      std::string text = fmt::format("{} {} {}", format, kind, number);
      std::string_view function = owner;
      if (owner.empty() && value.size() == 8) {  // A function's symbol, and a value for it.
        const std::uint32_t symbol = value.U32();
        text += NameOf(symbol);
        function = OwnerOf(file_.sections()[symbols_[symbol].section]);
      } else if (kind == kParameterBank && value.size() != 0) {
        text += NameOf(value.U32());
      }
      while (kind == kExterns && value.remaining() != 0) text += NameOf(value.U32());
      text += value.Take(value.remaining());
      if (function.empty()) {
        module_.data.emplace("an attribute of the module", text);
      } else {
        parts_[function].insert(text);
      }
    }
  }

  const ElfFile file_;
  const std::vector<Symbol> symbols_;
  std::map<std::uint32_t, std::multimap<std::uint64_t, Relocation>> relocations_;  // By section.
  std::map<std::string_view, std::multiset<std::string>> parts_;                   // By function.
  GpuModule module_;
};

using PtxStatement = std::vector<std::string_view>;

bool IsPtxWordPart(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c == '$' || c == '.' || c == '%';
}

// The declarations and functions at the top level, as tokens, without comments and line tables.
std::vector<PtxStatement> SplitPtx(std::string_view text) {
  std::vector<PtxStatement> statements(1);
  int depth = 0;
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) < text.size();) {
    std::size_t end = at;
    while (end < text.size() && IsPtxWordPart(text[end])) ++end;
    const std::string_view token = text.substr(at, std::max<std::size_t>(end - at, 1));
    if (token == ".loc" || token == ".file" || text.substr(at, 2) == "//") {
      at = text.find('\n', at);
      continue;
    }
    at += token.size();
    PtxStatement& statement = statements.back();
    statement.push_back(token);
    depth += (token == "{") - (token == "}");
    const bool ends_header =
        statement.size() > 1 && statement[statement.size() - 2] == ".address_size";
    if (ends_header || (depth == 0 && (token == ";" || token == "}"))) statements.emplace_back();
  }
  return statements;
}

// The first word that is no directive, register or number, outside a list of return values.
std::string_view NameInPtx(const PtxStatement& statement) {
  int depth = 0;
  for (const std::string_view token : statement) {
    depth += (token == "(") - (token == ")");
    const bool is_name =
        IsPtxWordPart(token[0]) && token[0] != '.' && !Contains(kDigits, token.substr(0, 1));
    if (depth == 0 && is_name) return token;
  }
  return "";
}

std::string DescribeGpuFunction(const std::string& name, const GpuFunction& function) {
  return (function.is_kernel ? "the kernel " : "the device function ") + Demangle(name);
}

}  // namespace

GpuModule ReadCubin(std::string_view bytes, const std::string& file) {
  return CubinReader(bytes, file).Read();
}

Strings KernelsOfCubin(std::string_view bytes, const std::string& file) {
  Strings names;
  for (const Symbol& symbol : ElfFile(bytes, file).Symbols()) {
    if (IsKernel(symbol)) names.emplace_back(symbol.name);
  }
  return names;
}

GpuModule ReadPtx(std::string_view text) {
  GpuModule module;
  std::map<std::string_view, std::string> literals;
  for (const PtxStatement& statement : SplitPtx(text)) {
    const std::string_view name = NameInPtx(statement);
    if (name.empty() || statement[0] == ".section") continue;
    std::map<std::string_view, std::size_t> labels;  // Numbered anew in each function.
    std::string words;
    for (const std::string_view token : statement) {
      if (token.starts_with("$L__") || token.starts_with("__local_depot") ||
          token.starts_with("prototype_")) {
        words += fmt::format("$L{} ", labels.emplace(token, labels.size()).first->second);
      } else if (!LiteralStem(token).empty()) {
        words += "(" + literals[token] + ") ";
      } else {
        words.append(token).append(" ");
      }
    }
    const bool is_kernel = std::ranges::count(statement, ".entry") != 0;
    if (statement.back() == "}" && (is_kernel || std::ranges::count(statement, ".func") != 0)) {
      const std::size_t body = words.find('{');
      module.functions[std::string(name)] = {is_kernel, words.substr(body), words.substr(0, body)};
    } else if (const std::string_view stem = LiteralStem(name); !stem.empty()) {
      module.data.emplace(stem, literals[name] = words);
    } else {
      module.data.emplace(name, words);
    }
  }
  return module;
}

Strings CompareGpuModules(const GpuModule& actual, const GpuModule& expected) {
  Strings differences;
  for (const auto& [name, function] : expected.functions) {
    const auto found = actual.functions.find(name);
    const char* problem = found == actual.functions.end()       ? " is missing"
                          : found->second.code != function.code ? " has other code"
                          : found->second != function           ? " has other attributes"
                                                                : nullptr;
    if (problem != nullptr) differences.push_back(DescribeGpuFunction(name, function) + problem);
  }
  for (const auto& [name, function] : actual.functions) {
    if (!expected.functions.contains(name)) {
      differences.push_back(DescribeGpuFunction(name, function) + " is new");
    }
  }
  using Data = std::multiset<std::pair<std::string, std::string>>;
  Data changed;
  std::ranges::set_symmetric_difference(Data(actual.data.begin(), actual.data.end()),
                                        Data(expected.data.begin(), expected.data.end()),
                                        std::inserter(changed, changed.end()));
  std::set<std::string> names;
  for (const auto& [name, content] : changed) {
    if (names.insert(name).second) {
      differences.push_back("the device data " + Demangle(name) + " differs");
    }
  }
  return differences;
}

}  // namespace kiln::binary
