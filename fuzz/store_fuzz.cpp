#include <cstdlib>

#include "fuzz.h"
#include "store/entry.h"
#include "store/fields.h"

void Fuzz(std::string_view input) {
  namespace store = kiln::store;
  if (const auto fields = store::UnpackFields(input)) {
    if (store::UnpackFields(store::PackFields(*fields)) != fields) std::abort();
  }
  for (const std::string_view table : {store::kBlobTable, std::string_view("step-1")}) {
    const store::EntryName name{std::string(table), kiln::HashBytes(input)};
    store::DecodeEntry(name, input);
    store::DecodeEntry(name, "\x28\xB5\x2F\xFD" + std::string(input));  // Past zstd's magic number.
    if (store::DecodeEntry(name, store::EncodeEntry(name, input)) != input) std::abort();
  }
}
