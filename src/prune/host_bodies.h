// cudafe++ turns CUDA into C++ for the host compiler. It parses each function, instantiates what
// that uses and prints it again, though it changes only what has to do with the GPU. More than half
// of its time goes to host functions of the libraries, so their statements are led around it:
//
//   inline int rank(const Tensor& t) { return t.sizes().size(); }       the pruned text
//   inline int rank(const Tensor& t) {__kiln_dropped_body_at(0);}       through cudafe++
//   inline int rank(const Tensor &t) { return t.sizes().size(); }       for the host compiler
//
// The host compiler then reads them as they were written, as it does in every C++ source.
#pragma once

#include <string>
#include <string_view>

#include "prune/terms.h"

namespace kiln::prune {

struct WithoutHostBodies {
  std::string text;
  std::string bodies;  // Each ends in a NUL. Empty if the text is unchanged.
};

// Leaves alone the user's code, and whatever has or may lead to GPU code. Lines keep their numbers.
WithoutHostBodies SetHostBodiesAside(std::string_view text, const ZoneOfFile& zone_of);

// A placeholder that is not recognised stays, and counts as a dropped body.
std::string PutHostBodiesBack(std::string_view generated, std::string_view bodies);

}  // namespace kiln::prune
