#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/process.h"
#include "binary/demangle.h"
#include "binary/elf.h"
#include "binary/fatbin.h"
#include "binary/macho.h"

namespace kiln::binary {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kSample = R"(
int puts(const char*);
__attribute__((weak)) int maybe(void);
__attribute__((visibility("hidden"))) int hidden(void) { return 1; }
int table[25];
int greet(void) { return puts("hello") + hidden() + maybe(); }
)";

std::string CompileSample(const Strings& flags, const std::string& source = kSample,
                          const char* language = "c") {
  const TempDir folder;
  Strings argv = {"gcc", "-fPIC", "-x", language, "-", "-o", folder / "out"};
  argv.insert(argv.end(), flags.begin(), flags.end());
  RunChecked({.argv = argv, .input = source});
  return ReadFile(folder / "out");
}

Symbol SymbolNamed(const std::vector<Symbol>& symbols, std::string_view name) {
  const auto found = std::ranges::find(symbols, name, &Symbol::name);
  EXPECT_NE(found, symbols.end()) << name;
  return found == symbols.end() ? Symbol() : *found;
}

TEST(Elf, ReadsAnObjectsSymbolsAndRelocations) {
  const std::string bytes = CompileSample({"-c"});
  const ElfFile file(bytes, "a.o");
  EXPECT_EQ(file.type(), ET_REL);
  const std::vector<Symbol> symbols = file.Symbols();
  EXPECT_EQ(SymbolNamed(symbols, "table").size, 100);
  EXPECT_EQ(file.sections()[SymbolNamed(symbols, "table").section].name, ".bss");
  EXPECT_EQ(SymbolNamed(symbols, "hidden").visibility, STV_HIDDEN);
  EXPECT_EQ(SymbolNamed(symbols, "maybe").binding, STB_WEAK);
  EXPECT_FALSE(SymbolNamed(symbols, "puts").defined);
  EXPECT_THAT(std::string(file.FindSection(".rodata")->bytes), HasSubstr("hello"));
  Strings referenced;
  for (const Relocation& relocation : file.Relocations(*file.FindSection(".text"))) {
    referenced.emplace_back(symbols.at(relocation.symbol).name);
  }
  EXPECT_THAT(referenced, ::testing::IsSupersetOf({"puts", "maybe", ".rodata"}));
}

TEST(Elf, ReadsMoreSectionsThanTheHeaderCanCount) {
  std::string source;
  for (int index = 0; index < 66000; ++index) source += ".section s" + std::to_string(index) + "\n";
  const std::string bytes = CompileSample({"-c"}, source + ".globl last\nlast:\n", "assembler");
  const ElfFile file(bytes, "a.o");
  EXPECT_EQ(file.sections().at(SymbolNamed(file.Symbols(), "last").section).name, "s65999");
}

TEST(Elf, ReadsALibraryWithEitherHashTableAndNoSectionHeaders) {
  for (const std::string style : {"gnu", "sysv"}) {
    std::string bytes =
        CompileSample({"-shared", "-s",
                       "-Wl,-soname,liba.so.1,-rpath,/x,--default-symver,--hash-style=" + style});
    const std::size_t count = ElfFile(bytes, "liba.so").DynamicSymbols().size();
    bytes.replace(offsetof(Elf64_Ehdr, e_shoff), 8, 8, '\0');
    const ElfFile file(bytes, "liba.so");
    const DynamicInfo dynamic(file);
    EXPECT_TRUE(file.sections().empty());
    EXPECT_EQ(dynamic.symbol_count(), count);
    EXPECT_EQ(dynamic.soname, "liba.so.1");
    EXPECT_EQ(dynamic.runpath.value_or(dynamic.rpath.value_or("")), "/x");
    EXPECT_EQ(SymbolNamed(file.DynamicSymbols(), "puts").version_library, "libc.so.6");
    EXPECT_TRUE(dynamic.FindDefinition("greet"));
    EXPECT_TRUE(dynamic.FindDefinition("greet", "liba.so.1"));
    EXPECT_FALSE(dynamic.FindDefinition("greet", "OTHER_1"));
    EXPECT_FALSE(dynamic.FindDefinition("hidden"));
    EXPECT_FALSE(dynamic.FindDefinition("puts"));
  }
}

TEST(Elf, RefusesAFileCutAnywhere) {
  const std::string bytes = CompileSample({"-shared"});
  for (std::size_t size = 0; size < bytes.size(); size += 7) {
    EXPECT_THROW(ElfFile(bytes.substr(0, size), "cut.so"), FormatError) << size;
  }
}

TEST(Elf, RandomDamageIsReadOrRefused) {
  const std::string bytes = CompileSample({"-shared", "-Wl,-z,noseparate-code,-z,norelro"});
  std::mt19937 random(5);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = bytes;
    for (int edit = 0; edit < 4; ++edit)
      damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      const ElfFile file(damaged, "damaged.so");
      const DynamicInfo dynamic(file);
      for (const Symbol& symbol : file.DynamicSymbols()) dynamic.FindDefinition(symbol.name);
      for (const Section& section : file.sections()) file.Relocations(section);
      file.Symbols();
    } catch (const FormatError& error) {
      ++refused;
      EXPECT_THAT(error.what(), ::testing::StartsWith("damaged.so: "));
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 1900);
}

TEST(Demangle, GivesNamesAndLeavesTheRestAlone) {
  EXPECT_EQ(Demangle("_ZN3c104cuda9SetDeviceEa"), "c10::cuda::SetDevice(signed char)");
  EXPECT_EQ(Demangle("i"), "i");
  EXPECT_EQ(Demangle("_Z!"), "_Z!");
  EXPECT_EQ(QualifiedName("std::pair<int, int> at::f<g(int)>(long) const"), "at::f");
  EXPECT_EQ(QualifiedName("c10::str[abi:cxx11](int)"), "c10::str");
  EXPECT_EQ(QualifiedName("vtable for a::B<int>"), "a::B");
  EXPECT_EQ(QualifiedName("a::operator<<(int)"), "a::operator<<");
  EXPECT_EQ(QualifiedName("a::B::operator()(int)"), "a::B::operator()");
  EXPECT_EQ(QualifiedName("(anonymous namespace)::operators()"),
            "(anonymous namespace)::operators");
}

TEST(Fatbin, ReadsWhatNvidiasToolWritesInEveryCompression) {
  Environment env = CurrentEnvironment();
  env["PATH"] += ":/usr/local/cuda/bin";
  if (!FindProgram("fatbinary", env)) GTEST_SKIP() << "there is no CUDA toolkit on PATH";
  const TempDir folder;
  std::string ptx = ".version 8.0\n.target sm_90a\n.address_size 64\n";
  for (int index = 0; index < 20; ++index)
    ptx += ".entry k" + std::to_string(index) + "() { ret; }\n";
  WriteFile(folder / "k.ptx", ptx);
  RunChecked({.argv = {"ptxas", "-arch=sm_90a", "k.ptx", "-o", "k.cubin"},
              .cwd = folder.path(),
              .env = env});
  using Compression = FatbinEntry::Compression;
  for (const auto& [mode, compression] : {std::pair{"none", Compression::kNone},
                                          {"speed", Compression::kLz4},
                                          {"size", Compression::kZstd}}) {
    Strings argv = {"fatbinary",
                    "-64",
                    "--create=k.fatbin",
                    std::string("--compress-mode=") + mode,
                    "--image3=kind=elf,sm=90a,file=k.cubin",
                    "--image3=kind=ptx,sm=90a,file=k.ptx"};
    if (compression != Compression::kNone) argv.emplace_back("--compress-all");
    RunChecked({.argv = argv, .cwd = folder.path(), .env = env});
    const std::string one = ReadFile(folder / "k.fatbin"), two = one + std::string(8, '\0') + one;
    const std::vector<Fatbin> fatbins = ReadFatbins(two, "k.fatbin");
    ASSERT_EQ(fatbins.size(), 2);
    std::map<std::string, FatbinEntry> entries;
    for (const FatbinEntry& entry : fatbins[1].entries) entries[entry.Target()] = entry;
    ASSERT_THAT(entries, ElementsAre(::testing::Key("compute_90a"), ::testing::Key("sm_90a")));
    EXPECT_EQ(entries["sm_90a"].compression, compression);
    EXPECT_EQ(entries["sm_90a"].Unpack("k.fatbin"), ReadFile(folder / "k.cubin"));
    EXPECT_THAT(entries["compute_90a"].Unpack("k.fatbin"), HasSubstr(".entry k19"));
    EXPECT_THROW(ReadFatbins(one.substr(0, one.size() - 1), "k.fatbin"), FormatError);
  }
}

TEST(MachO, TellsUniversalFilesFromJavaClasses) {
  using namespace std::string_view_literals;
  EXPECT_TRUE(IsMachO("\xca\xfe\xba\xbe\0\0\0\x02"sv));
  EXPECT_FALSE(IsMachO("\xca\xfe\xba\xbe\0\0\0\x34"sv));
  EXPECT_THROW(ReadMachO("\xca\xfe\xba\xbe\0\0\0\x02"sv, "a.dylib"), FormatError);
}

}  // namespace
}  // namespace kiln::binary
