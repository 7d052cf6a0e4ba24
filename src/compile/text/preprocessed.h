#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/cache/path_map.h"

// Reads what `cc -E -dI -Wp,-v` prints.
namespace kiln::compile {

// An #include line, or a name that __has_include may have been asked about.
struct Include {
  std::string folder;  // Searched first: that of the including file. Empty for <name>.
  std::string name;
  bool exhaustive = false;  // The search may go on past a match, as with #include_next.
  auto operator<=>(const Include&) const = default;
};

struct IncludeTrace {
  struct File {
    std::string path;
    bool is_system;
  };
  std::vector<File> files;  // In the order of their first reading.
  std::set<Include> includes;
  Strings quote_folders;  // For "name", before `folders`.
  Strings folders;
  bool has_time_literal = false;
};

// The text with its line markers mapped and its #include lines taken out, into `trace`. With
// `relative_names` the mapped names lose their leading slash. Throws Unsupported if the text
// makes the assembler read files.
std::string MapPreprocessed(const std::string& whole, const PathMap& map, bool relative_names,
                            IncludeTrace& trace);

// Moves the search list from the preprocessor's stderr into `trace`, and returns the rest.
std::string TakeSearchList(std::string_view diagnostics, IncludeTrace& trace);

// What a header may depend on beyond the files that it includes.
struct HeaderFacts {
  Strings tested_names;      // Operands of __has_include, under whatever macro.
  bool tests_macro = false;  // Such an operand may be defined elsewhere.
  bool uses_clock = false;
};

HeaderFacts ScanHeader(std::string_view text);

}  // namespace kiln::compile
