#pragma once

#include <optional>
#include <string>
#include <string_view>

// A source begins with its includes, and the preprocessor spends all its time on those:
//
//   #include <torch/extension.h>       the head: 3,500 files, 17 MB of output, two seconds
//   #include <cuda_fp16.h>
//   __global__ void add(...) {...}     the rest: 2 kB
//
// All that the rest takes from the head is macros. With -dD, GCC prints each definition in its
// place, so one run gives both the head's text and the macros at its end. Another source with the
// same head then needs only its rest preprocessed, after those definitions.
//
// Some of the preprocessor's state is not printed: the value of __COUNTER__, the files marked
// `#pragma once`, and what `#pragma pop_macro` restores. A rest that could tell is not done this
// way.
namespace kiln::compile {

struct SourceParts {
  std::string head;  // Directives, comments and blank lines.
  std::string rest;
  int head_lines = 0;
};

// Nothing unless the source has all its includes at its start.
std::optional<SourceParts> SplitSource(std::string_view source);

// What `gcc -E -dD` printed for a source.
struct SplitOutput {
  std::string head;  // These two are without the definitions.
  std::string rest;
  std::string definitions;        // Those of the head, in order, for InputForRest.
  bool rest_stands_alone = true;  // It entered no file, and used no macro that was not known.
};

// `source` is the file's name as GCC was given it.
SplitOutput SplitPreprocessed(const std::string& output, std::string_view source, int head_lines);

// What to preprocess for the rest, with the same options but for those that include a file. Nothing
// if the rest names a macro whose state is not known.
std::optional<std::string> InputForRest(std::string_view definitions, std::string_view source,
                                        const SourceParts& parts);

}  // namespace kiln::compile
