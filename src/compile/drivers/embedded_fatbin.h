#pragma once

#include <optional>
#include <string>
#include <string_view>

// fatbinary writes C source that holds the fat binary as inline assembly, and the host compile
// includes it. Compiled with the data left out, the host code need not wait for the GPU code, nor
// be compiled again when only that changes. The data is then put into the finished object.
namespace kiln::compile {

struct EmbeddedFatbin {
  std::string frame;    // The source without the data and its size.
  std::string section;  // Where the data goes.
  std::string data;
};

// Returns nothing if `source` does not look as expected.
std::optional<EmbeddedFatbin> SplitEmbeddedFatbin(std::string_view source);

// What `object`, compiled with the frame, would be if compiled with the whole source. Returns
// nothing if that is not certain: something else is in the section, or link-time optimisation would
// generate it anew.
std::optional<std::string> InsertFatbin(std::string_view object, const EmbeddedFatbin& fatbin);

}  // namespace kiln::compile
