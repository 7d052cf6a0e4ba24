#include "compile/drivers/embedded_fatbin.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "binary/elf.h"

namespace kiln::compile {
namespace {

static_assert(std::endian::native == std::endian::little);

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// What stands before `mark`, which is consumed with it.
std::optional<std::string_view> ConsumeThrough(std::string_view& text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view before = text.substr(0, at);
  text.remove_prefix(at + mark.size());
  return before;
}

// Lines such as: ".quad 0x00100001ba55ed50, 0x0000000000000000\n"
bool ConsumeQuads(std::string_view& text, std::string& data) {
  while (Consume(text, "\".quad ")) {
    do {
      if (!Consume(text, "0x")) return false;
      std::uint64_t quad = 0;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), quad, 16);
      if (error != std::errc()) return false;
      text.remove_prefix(end - text.data());
      data.append(reinterpret_cast<const char*>(&quad), sizeof quad);
    } while (Consume(text, ", ") || Consume(text, ","));
    if (!Consume(text, "\\n\"\n")) return false;
  }
  return true;
}

bool HoldsIntermediateCode(const binary::Section& section) {
  return section.name.starts_with(".gnu.lto_") || section.name == ".llvm.lto" ||
         section.name == ".llvmbc";
}

}  // namespace

std::optional<EmbeddedFatbin> SplitEmbeddedFatbin(std::string_view source) {
  std::string_view rest = source;
  const auto offset = [&] { return source.size() - rest.size(); };
  if (!ConsumeThrough(rest, "\n\".section ")) return std::nullopt;
  const auto section = ConsumeThrough(rest, ",");
  if (!section || !ConsumeThrough(rest, "\n\"fatbinData:\\n\"\n")) return std::nullopt;

  EmbeddedFatbin fatbin{.frame = std::string(source.substr(0, offset())),
                        .section = std::string(*section)};
  if (!ConsumeQuads(rest, fatbin.data)) return std::nullopt;
  const std::size_t after_data = offset();
  if (!ConsumeThrough(rest, " fatbinData[")) return std::nullopt;
  fatbin.frame += source.substr(after_data, offset() - after_data);
  if (!Consume(rest, std::to_string(fatbin.data.size() / 8)) || !rest.starts_with(']')) {
    return std::nullopt;
  }
  fatbin.frame += rest;
  return fatbin;
}

std::optional<std::string> InsertFatbin(std::string_view object, const EmbeddedFatbin& fatbin) {
  Elf64_Ehdr header{};
  if (!binary::IsElf(object) || object.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, object.data(), sizeof header);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) {
    return std::nullopt;
  }
  const binary::ElfFile file(object, "an object");
  const std::vector<binary::Section>& sections = file.sections();
  const std::uint64_t table = header.e_shoff;
  if (std::ranges::count(sections, fatbin.section, &binary::Section::name) != 1 ||
      std::ranges::any_of(sections, HoldsIntermediateCode) || table % 8 != 0 ||
      table + sections.size() * sizeof(Elf64_Shdr) != object.size()) {
    return std::nullopt;
  }
  const binary::Section& section = *file.FindSection(fatbin.section);
  if (section.type != SHT_PROGBITS || section.size != 0) return std::nullopt;

  // The data goes where the section table was, so that nothing else moves and the table stays last.
  std::string result(object);
  result.insert(table, fatbin.data);
  header.e_shoff += fatbin.data.size();
  std::memcpy(result.data(), &header, sizeof header);
  char* const place = result.data() + header.e_shoff + section.index * sizeof(Elf64_Shdr);
  Elf64_Shdr entry{};
  std::memcpy(&entry, place, sizeof entry);
  entry.sh_offset = table;
  entry.sh_size = fatbin.data.size();
  std::memcpy(place, &entry, sizeof entry);
  return result;
}

}  // namespace kiln::compile
