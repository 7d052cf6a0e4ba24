#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "base/text.h"
#include "binary/elf.h"
#include "kernels/guard.h"

// A unit is all that it takes to compile the waiting kernels of one source. Its object carries it
// in kUnitSection, where a linker puts those of a library one after another:
//
//    0  "KILNUNIT"
//    8  u64, little-endian: the size of all of it, a multiple of 8
//   16  u64: the size of the index
//   24  the index: packed fields (store/fields.h), of which the first is the format, "1"
//       one zstd frame with the texts of all architectures, and padding
namespace kiln::kernels {

inline constexpr std::string_view kUnitSection = ".torchkiln.kernels";

struct Instance {
  std::string name;  // Mangled.
  KernelId id = 0;
  bool ready = false;  // The build compiled it.
};

// The guarded text for one virtual architecture.
struct UnitText {
  std::string arch;  // "compute_90a"
  Strings cicc;      // The arguments that turn kUnitSource into kUnitPtx.
  Strings targets;   // What the build makes of it: "sm_90a", and "compute_90a" for PTX.
  Digest digest;
  std::uint64_t size = 0;
};

inline constexpr const char* kUnitSource = "source.cpp1.ii";
inline constexpr const char* kUnitModuleId = "source.module_id";
inline constexpr const char* kUnitPtx = "source.ptx";

struct Unit {
  std::string source;    // "csrc/norm.cu"
  std::string compiler;  // "13.0.88"
  std::string module_id;
  Strings ptxas;  // Its options, without the architecture and the files.
  std::vector<Instance> kernels;
  std::vector<UnitText> texts;
  std::string_view frame;  // Points into the bytes that it was read from.

  // Throws Error if it is damaged.
  std::string Text(const UnitText& text) const;
};

// `texts` has the content of each of `unit.texts`, whose digests and sizes are filled in.
std::string WriteUnit(Unit unit, const Strings& texts);
// Both throw Error, naming `file`, for one that is damaged or of a later format.
std::vector<Unit> ReadUnits(std::string_view section, const std::string& file);
std::vector<Unit> ReadUnits(const binary::ElfFile& file);

// What to compile for one GPU.
struct Target {
  const UnitText* text;
  std::string arch;  // "sm_90"
  bool was_built;    // Otherwise ptxas may be too old to know it.
};

// The machine code that an ordinary build would run on `gpu` (90 for 9.0). If there is none, code
// for that very GPU from the newest text that it can run.
std::optional<Target> ChooseTarget(const Unit& unit, int gpu);

}  // namespace kiln::kernels
