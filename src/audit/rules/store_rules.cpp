#include <algorithm>
#include <climits>
#include <cstring>
#include <set>

#include "audit/rules/rules.h"

namespace kiln::audit {
namespace {

// Cython joins its strings with nothing between them, so a path can begin at any slash of `text`.
// The first from which the store's folder exists is taken; on another machine, just the first.
size_t StartOfPath(std::string_view text) {
  const size_t first = text.find('/', text.size() - std::min<size_t>(text.size(), PATH_MAX));
  for (size_t at = first; at != std::string_view::npos; at = text.find('/', at + 1)) {
    if (std::error_code ignored; fs::is_directory(text.substr(at), ignored)) return at;
  }
  return first;
}

// The store may lie anywhere, so it is known by the folders in it that builds are given.
void FindStorePaths(std::string_view bytes, std::set<std::string>& paths) {
  constexpr std::string_view kEnds("\0\n\"' :;=", 8);
  const char* end = bytes.data() + bytes.size();
  for (const char* at = bytes.data(); at != end && paths.size() < 3; ++at) {
    at = static_cast<const char*>(memmem(at, end - at, "-1/", 3));
    if (at == nullptr) return;
    const std::string_view before(bytes.data(), at);
    const Strings folders = {"/recipes", "/toolchain", "/toolkit", "/shims"};
    if (std::ranges::none_of(folders, [&](const auto& name) { return before.ends_with(name); })) {
      continue;
    }
    const size_t word = before.find_last_of(kEnds) + 1;
    std::string_view path = bytes.substr(word);
    path.remove_prefix(StartOfPath(path.substr(0, before.size() + 2 - word)));
    path = path.substr(0, path.find_first_of(kEnds));
    // A header's name, in a message or in debug data, is never opened.
    if (!Contains(path, "/include") && !Contains(path, "/recipes-1/work/")) {
      paths.emplace(path.substr(0, 300));
    }
  }
}

}  // namespace

void CheckStorePaths(const Context& context, Findings& findings) {
  const auto check = [&](const std::string& name, std::string_view bytes) {
    std::set<std::string> paths;
    FindStorePaths(bytes, paths);
    if (paths.empty()) return;
    findings.push_back(
        {"store-path", Severity::kWarning, name,
         "it holds paths into torchkiln's store: " + ListSome({paths.begin(), paths.end()}, 2),
         "the wheel works only where those exist; `torchkiln repair` bundles the "
         "libraries of a search path"});
  };
  for (const auto& file : context.subject.files) check(file->name, file->content.bytes());
  for (const std::string& name : context.subject.wheel->Files()) {
    if (name.ends_with(".py") || name.ends_with(".cmake"))
      check(name, context.subject.wheel->Map(name).bytes());
  }
}

}  // namespace kiln::audit
