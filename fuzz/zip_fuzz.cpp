#include "fuzz.h"
#include "package/metadata.h"
#include "package/zip.h"

void Fuzz(std::string_view input) {
  namespace package = kiln::package;
  for (const package::ZipEntry& entry : package::ReadZip(input, "input", {.bytes = 1 << 20})) {
    // A peek has no checksum to get past, so the text readers see changed bytes too.
    const std::string text = package::Peek(entry, 4096);
    package::Metadata(text).Text();
    package::FormatRecord(package::ParseRecord(text));
    package::Inflate(entry, "input");
  }
}
