#pragma once

#include <functional>

#include "project/context.h"
#include "project/recipe/graph.h"
#include "project/recipe/mirrors.h"
#include "toolchain/python.h"

namespace kiln::project::recipe {

// Downloads sources, and keeps each in the store once it has the hash that the recipe states:
//
//   recipes-1/downloads/<the node's id>/<its name>
//
// The id covers the address as well as the hash, so a recipe whose version was changed and whose
// hash was not gets an error, never the old source.
class Fetcher {
 public:
  // Runs a node's postFetch on `folder`/out.
  using PostFetch = std::function<void(const Node& node, const fs::path& folder)>;

  Fetcher(const Context& context, const toolchain::Python& python, PostFetch post_fetch);

  fs::path PathOf(const Node& node) const;
  // Makes sure that PathOf(node) is there and unchanged. Throws Error. `is_source` says that it is
  // the recipe's `src`, which --source can replace.
  void Ensure(const Node& node, bool is_source) const;

 private:
  void Download(const std::string& url, const fs::path& file) const;
  void DownloadFromIndex(const std::string& url, const fs::path& file) const;
  void Clone(const Fetch& fetch, const fs::path& folder) const;
  void Obtain(const Fetch& fetch, const fs::path& scratch, const fs::path& result,
              const std::string& or_else) const;

  const Context& context_;
  const toolchain::Python& python_;
  Mirrors mirrors_;
  PostFetch post_fetch_;
};

}  // namespace kiln::project::recipe
