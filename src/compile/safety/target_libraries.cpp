#include "compile/safety/target_libraries.h"

#include <algorithm>

#include "base/mapped_file.h"
#include "binary/elf.h"

namespace kiln::compile {
namespace {

std::vector<fs::path> TargetLibraries(Job& job) {
  std::vector<fs::path> libraries;
  std::error_code error;
  for (const Root& root : job.map.roots()) {
    // A project's own headers may be those of another Torch than the one that is installed.
    if (!root.name.starts_with("torch") || job.services.options.prune_own_headers) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(root.path / "lib", error)) {
      if (entry.path().extension() == ".so") libraries.push_back(entry.path());
    }
  }
  const std::optional<fs::path> driver = DriverOf(job.request.argv[0]) == Driver::kHost
                                             ? job.request.argv[0]
                                             : FindProgram("gcc", job.request.env);
  for (const char* name : {"libstdc++.so.6", "libgcc_s.so.1", "libm.so.6", "libc.so.6"}) {
    if (!driver) break;
    const fs::path library = Trim(
        job.services.tools.Ask({*driver, std::string("-print-file-name=") + name}, job.request));
    if (fs::is_regular_file(library, error)) libraries.push_back(library);
  }
  return libraries;
}

}  // namespace

bool TargetDefines(Job& job, std::string_view symbol) {
  return std::ranges::any_of(TargetLibraries(job), [&](const fs::path& library) {
    const MappedFile file(library);
    if (!binary::IsElf(file.bytes())) return false;
    const binary::ElfFile elf(file.bytes(), library);
    return binary::DynamicInfo(elf).FindDefinition(symbol).has_value();
  });
}

}  // namespace kiln::compile
