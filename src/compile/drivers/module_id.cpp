#include "compile/drivers/module_id.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/hash.h"

namespace kiln::compile {

std::string PlaceOfModule(const Request& request, const Invocation& invocation,
                          const PathMap& map) {
  Hasher hasher;
  hasher.Add(map.Map(Absolute(invocation.source, request.cwd).native()));
  const std::string object = map.Map(Absolute(invocation.output, request.cwd).native());
  if (object.starts_with(PathMap::kPrefix)) {
    // setuptools repeats an absolute source path under a folder named for the Python version.
    for (const std::string& part : Split(map.MapText(object), '/')) {
      if (!part.starts_with("temp.")) hasher.Add(part);
    }
  } else {
    hasher.Add(fs::path(object).filename().native());
    for (const Argument& option : invocation.options) {
      if (option.name == "-D") hasher.Add(option.value);
    }
  }
  return hasher.Finish().Hex().substr(0, 16);
}

std::string ModuleId(const Job& job) {
  const std::string place = PlaceOfModule(job.request, job.invocation, job.map);
  const std::string hash = Hasher().Add(place).Add(job.declarations()).Finish().Hex();
  std::string name = fs::path(job.invocation.source).filename();
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return fmt::format("_{}_{}_{}_{}", hash.substr(0, 8), name.size(), name, hash.substr(8, 8));
}

}  // namespace kiln::compile
