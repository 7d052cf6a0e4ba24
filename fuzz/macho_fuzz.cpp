#include "binary/macho.h"
#include "fuzz.h"

void Fuzz(std::string_view input) { kiln::binary::ReadMachO(input, "input"); }
