#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "kernels/guard.h"

// Which kernels of an ordinary build to compile in parts of their own. The choice goes by the text
// alone, so that the output depends on neither the machine nor earlier builds. Each part reads the
// whole text again, so it takes many instances of a large template to be worth one.
namespace kiln::kernels {

using Instances = std::map<std::string, KernelId>;  // By mangled name.

// The names of the kernel templates that look large and may have many instances. Without one, a
// source is not even asked for its instances.
std::set<std::string> HeavyTemplates(std::string_view text);

// The instances of each of those that has many, if they are enough in all.
std::vector<Instances> GroupByTemplate(const Instances& all,
                                       const std::set<std::string>& templates);

// Each part has instances of one template, so that an edit of another leaves its PTX as it is.
std::vector<Instances> Partition(const std::vector<Instances>& groups, std::size_t architectures);

// The kernels whose machine code could depend on what else is in their module. A function that was
// not inlined is optimised for all its callers. The address of a variable, a string or an external
// function is loaded from a table of the module, by its place there.
std::set<std::string> KernelsThatNeedNeighbours(std::string_view ptx);

// Only the compiled kernels, for PTX in which none needs its neighbours.
std::string KernelsAlone(std::string_view ptx);

// ptxas pads the shared memory of every kernel in a module to the strictest alignment of any
// dynamic shared array there. So each part must declare that array, whether it uses it or not.
struct DynamicShared {
  int alignment = 0;  // 0 if there is none.
  std::string declaration;
};

DynamicShared StrictestDynamicShared(std::string_view ptx);
std::string Declaring(std::string ptx, const DynamicShared& shared);

}  // namespace kiln::kernels
