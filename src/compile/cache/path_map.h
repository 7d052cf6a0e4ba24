#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compile/command/arguments.h"
#include "compile/request.h"

namespace kiln::compile {

// Gives the folders of one command fixed names, so that neither keys nor results depend on where
// a checkout, an environment or a toolkit is: "/home/u/p/a.cu" becomes "/_kiln/source/a.cu".
// Mapping replaces a prefix and tidies nothing, exactly as -fmacro-prefix-map does.
class PathMap {
 public:
  static constexpr std::string_view kPrefix = "/_kiln/";

  explicit PathMap(std::vector<Root> roots = {}, fs::path cwd = {});
  // The request's own roots, with those of Torch, Python and the toolkit that `options` point at.
  static PathMap For(const Request& request, const Arguments& options);

  const std::vector<Root>& roots() const { return roots_; }
  // The innermost root that holds an absolute path, if any.
  const Root* RootOf(std::string_view path) const;

  // Relative paths and those outside every root stay as they are.
  std::string Map(std::string_view path) const;
  std::string Unmap(std::string_view path) const;
  // As Map, but a relative path goes under the working folder's name: "/_kiln/build/./a.cpp".
  std::string Anchor(std::string_view path) const;
  // Maps the paths in diagnostics.
  std::string MapText(std::string_view text) const;
  // Gives diagnostics their paths back, as the command spelled them. The names may lack their
  // leading slash.
  std::string UnmapText(std::string_view text) const;

 private:
  void Add(const std::string& name, const fs::path& path);
  void AddEnclosing(const fs::path& path);

  std::vector<Root> roots_;
  fs::path cwd_;
};

}  // namespace kiln::compile
