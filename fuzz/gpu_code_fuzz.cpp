#include "binary/fatbin.h"
#include "binary/offload_bundle.h"
#include "fuzz.h"

void Fuzz(std::string_view input) {
  for (const kiln::binary::Fatbin& fatbin : kiln::binary::ReadFatbins(input, "input")) {
    for (const kiln::binary::FatbinEntry& entry : fatbin.entries) {
      // Larger ones are allowed, but would spend the run on filling memory.
      if (entry.unpacked_size < 1 << 20) entry.Unpack("input");
    }
  }
  kiln::binary::ReadOffloadBundles(input, "input");
}
