#include "compile/cache/real_paths.h"

#include <algorithm>

#include "compile/command/invocation.h"

namespace kiln::compile {
namespace {

// Our own copy of a package's source, an unpacked sdist, or pip's checkout.
bool IsTemporaryCopy(const Root& root) {
  std::error_code error;
  return root.name == "work" ||
         (root.name == "source" && (fs::exists(root.path / "PKG-INFO", error) ||
                                    Contains(root.path.native(), "/pip-req-build-") ||
                                    Contains(root.path.native(), "/pip-install-")));
}

bool WantsRealPaths(const Request& request, const Arguments& options) {
  const std::string asked = Lookup(request.env, kRealPathsVariable);
  if (!asked.empty()) return asked != "0";
  return DriverOf(request.argv.at(0)) == Driver::kNvcc &&
         HasArgument(options, {"-lineinfo", "--generate-line-info", "-G"}) &&
         std::ranges::none_of(request.roots, IsTemporaryCopy);
}

}  // namespace

bool AsksForRealPaths(const Environment& env) {
  const std::string asked = Lookup(env, kRealPathsVariable);
  return !asked.empty() && asked != "0";
}

void KeepRealPaths(const Request& request, const Arguments& options, std::vector<Root>& roots) {
  const fs::path source = SourceAmong(request.argv);
  if (source.empty() || !WantsRealPaths(request, options)) return;
  // A build folder that the source is not reached through stays mapped, as it is often temporary.
  std::erase_if(roots, [&](const Root& root) {
    return root.name == "source" || IsWithin(Absolute(source, request.cwd), root.path) ||
           (source.is_relative() && IsWithin(request.cwd, root.path));
  });
}

}  // namespace kiln::compile
