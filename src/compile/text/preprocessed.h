#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "compile/cache/path_map.h"
#include "prune/prune.h"

// Reads what `cc -E -Wp,-v` prints.
namespace kiln::compile {

struct MappedText {
  struct File {
    std::string path;
    bool is_system;
  };
  std::string text;
  std::vector<File> files;  // In the order of their first reading.
  // With either of these, the text does not stand for its source.
  bool names_other_files = false;     // .incbin, .include or #embed.
  bool has_pragma_on_macros = false;  // One that may expand or define macros, which are gone.
};

// From `at` on, the first line that starts with '#' outside any literal, or the end.
std::size_t StartOfDirective(const std::string& text, std::size_t at);

// Maps the line markers. With `relative_names` the mapped names lose their leading slash.
MappedText MapPreprocessed(const std::string& whole, const PathMap& map, bool relative_names);

// Of what the code outside libraries declares at namespace scope, without bodies or white space.
Digest DigestOfDeclarations(std::string_view text, const prune::ZoneOfFile& zone_of);

// Takes the search list out of the preprocessor's stderr.
struct PreprocessorMessages {
  Strings folders;  // For <name>.
  std::string diagnostics;
};

PreprocessorMessages ReadPreprocessorMessages(std::string_view printed);

}  // namespace kiln::compile
