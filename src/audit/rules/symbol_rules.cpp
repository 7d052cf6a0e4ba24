// An undefined symbol says little by itself. Its relatives among the loaded libraries say why: the
// same function under the other std::string ABI, the same name with other parameters, or the very
// symbol in a library that the file did not link.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "audit/rules/rules.h"
#include "binary/demangle.h"

namespace kiln::audit {
namespace {

constexpr std::size_t kSymbolsShown = 4;

struct Offer {
  std::string_view symbol;
  const NativeFile* library;
};

using Offers = std::unordered_map<std::string_view, std::vector<Offer>>;

// The references that share a cause.
struct Cause {
  Strings symbols;
  Strings details;
  std::set<std::string> libraries;
};

std::string_view FamilyOf(std::string_view symbol) {
  const std::string_view scope = MangledScope(symbol);
  return scope.empty() ? symbol : scope;
}

Offers FindRelatives(const NativeFile& file, const LoadedImage& image,
                     const std::vector<binary::Symbol>& references) {
  Offers offers;
  for (const binary::Symbol& reference : references) offers[FamilyOf(reference.name)];
  std::set<const NativeFile*> seen = {&file};
  for (const auto& [name, library] : image.by_name) {
    if (!seen.insert(library).second) continue;
    for (std::uint32_t index = 1; index < library->dynamic->symbol_count(); ++index) {
      const binary::Symbol symbol = library->dynamic->SymbolAt(index);
      const auto family = symbol.defined ? offers.find(FamilyOf(symbol.name)) : offers.end();
      if (family != offers.end()) family->second.push_back({symbol.name, library});
    }
  }
  return offers;
}

// Demangled, with the standard library's longest spelling cut down.
std::string Readable(std::string_view symbol) {
  std::string text = binary::Demangle(symbol);
  for (const char* close : {" > ", " >"}) {
    const std::string arguments =
        std::string("basic_string<char, std::char_traits<char>, std::allocator<char>") + close;
    text = ReplaceAll(text, arguments, "string");
  }
  return ReplaceAll(text, "stringconst", "string const");
}

// The same for both ABIs.
std::string WithoutStringAbi(const std::string& readable) {
  return ReplaceAll(ReplaceAll(ReplaceAll(readable, "__cxx11::", ""), "[abi:cxx11]", ""), " ", "");
}

// Returns the finding's code, and fills in what to show for this reference.
std::string Diagnose(const binary::Symbol& reference, const std::vector<Offer>& relatives,
                     std::string& detail, std::string& library) {
  const std::string wanted = detail = Readable(reference.name);
  if (!reference.version.empty()) detail += fmt::format("@{}", reference.version);
  std::set<std::string> overloads;
  for (const Offer& offer : relatives) {
    const std::string offered = Readable(offer.symbol);
    if (offer.symbol == reference.name) {
      library = offer.library->FileName();
      const bool usable =
          offer.library->dynamic->FindDefinition(offer.symbol, reference.version).has_value();
      return usable ? "not-linked" : "undefined-symbol";
    }
    if (offered != wanted && WithoutStringAbi(offered) == WithoutStringAbi(wanted)) {
      library = offer.library->FileName();
      detail = fmt::format("wanted:  {}\noffered: {}", wanted, offered);
      return "string-abi";
    }
    // Two instances of a template are no overloads.
    if (Contains(offered, "(") && !Contains(wanted.substr(0, wanted.find('(')), "<") &&
        offered != wanted && binary::QualifiedName(offered) == binary::QualifiedName(wanted)) {
      library = offer.library->FileName();
      if (overloads.size() < kSymbolsShown) overloads.insert("offered: " + offered);
    }
  }
  if (!overloads.empty()) {
    detail =
        fmt::format("wanted:  {}\n{}", wanted, Join({overloads.begin(), overloads.end()}, "\n"));
    return "changed-signature";
  }
  if (IsTorchSymbol(reference.name)) return "torch-mismatch";
  return IsPythonSymbol(reference.name) ? "python-mismatch" : "undefined-symbol";
}

std::string UndefinedHint(const Context& context, const Strings& symbols) {
  if (symbols[0].starts_with("__cudaRegisterLinkedBinary")) {
    return "it was compiled with -rdc=true, so it needs a device link (`nvcc -dlink`)";
  }
  return context.RebuildHint("with the source file or the library that defines them");
}

Finding DescribeCause(const Context& context, const NativeFile& file, const std::string& code,
                      const Cause& cause) {
  const std::string count = Counted(cause.symbols.size(), "undefined symbol");
  const std::string libraries = Join({cause.libraries.begin(), cause.libraries.end()}, ", ");
  const bool torch = std::ranges::any_of(cause.symbols, IsTorchSymbol);
  const std::string provider = torch ? context.TorchName() : "the installed " + libraries;
  Finding finding{
      code,         Severity::kError, file.name, "", context.RebuildHint("against " + provider),
      cause.symbols};
  if (code == "string-abi") {
    const int abi = Contains(cause.symbols[0], "cxx11") ? 1 : 0;
    finding.message = fmt::format(
        "{}: it was built with _GLIBCXX_USE_CXX11_ABI={}, but {} with _GLIBCXX_USE_CXX11_ABI={}, "
        "the other std::string ABI",
        count, abi, libraries, 1 - abi);
  } else if (code == "changed-signature") {
    finding.message = fmt::format(
        "{}: the signature is different in {}, so it was built for "
        "another version of {}",
        count, libraries, torch ? "Torch" : "that");
  } else if (code == "torch-mismatch") {
    finding.message =
        fmt::format("{}: it was built for another Torch; {} has no such name", count, provider);
  } else if (code == "python-mismatch") {
    const std::string python = "Python " + context.options.python->version.MajorMinor().Text();
    finding.message = fmt::format("{}: it was built for another Python than {}", count, python);
    finding.hint = context.RebuildHint("for " + python);
  } else if (code == "not-linked") {
    finding.message = fmt::format(
        "{}: defined in {}, which it does not link and whose symbols "
        "are not loaded for all to see",
        count, libraries);
    finding.hint = context.RebuildHint("linked with " + libraries);
  } else {
    finding.message = fmt::format("{} that no library it loads defines", count);
    finding.hint = UndefinedHint(context, cause.symbols);
  }
  for (std::size_t index = 0; index < std::min(cause.details.size(), kSymbolsShown); ++index) {
    finding.message += "\n" + cause.details[index];
  }
  if (cause.details.size() > kSymbolsShown) {
    finding.message += fmt::format("\nand {} more", cause.details.size() - kSymbolsShown);
  }
  return finding;
}

}  // namespace

void ExplainUndefined(const Context& context, const NativeFile& file, const LoadedImage& image,
                      const std::vector<binary::Symbol>& references, Findings& findings) {
  const Offers offers = FindRelatives(file, image, references);
  std::map<std::string, Cause, std::greater<>> causes;
  for (const binary::Symbol& reference : references) {
    std::string detail, library;
    std::string code = Diagnose(reference, offers.at(FamilyOf(reference.name)), detail, library);
    if (code == "torch-mismatch" && image.Find("libc10.so") == nullptr) code = "undefined-symbol";
    Cause& cause = causes[code];
    cause.symbols.emplace_back(reference.name);
    cause.details.push_back(detail);
    if (!library.empty()) cause.libraries.insert(library);
  }
  for (const auto& [code, cause] : causes) {
    findings.push_back(DescribeCause(context, file, code, cause));
  }
}

}  // namespace kiln::audit
