#pragma once

#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

// What evaluating a recipe gives: nodes, whose texts name each other by markers. A marker,
// "/@kiln/<id>.<output>@", stands for a path that is known only once the node has been found,
// fetched or built. It does the work of Nix's string contexts.
namespace kiln::project::recipe {

struct Marker {
  std::string id;
  std::string output;

  std::string Text() const;
  static std::vector<Marker> AllIn(std::string_view text);
};

std::string ReplaceMarkers(std::string_view text,
                           const std::function<std::string(const Marker&)>& path_of);

// An attribute of a derivation, as the shell will see it.
struct Attribute {
  enum Shape { kText, kList, kSet } shape = kText;
  Strings words;  // Of a set: each name, then its value.

  std::string Text() const { return Join(words, " "); }
};

struct Fetch {
  std::string method;  // "file", "archive" or "git"
  Strings urls;
  std::string hash;
  std::string algorithm;
  std::string rev;
  bool submodules = false;
  bool strip_root = true;
  bool executable = false;
  std::string post_fetch;
  Strings unsupported;  // Options that were asked for.
};

struct Node {
  enum Kind { kInput, kFetch, kDerivation, kLocalSource };

  Kind kind = kDerivation;
  std::string id;
  std::string name;
  Strings in_name;  // The markers that Graph::Add took out of it.

  // kInput: a table of the catalog, or "toolchain", "source", "extra" or "unmapped".
  std::string scope;
  Fetch fetch;
  fs::path path;  // kLocalSource

  // kDerivation
  std::string builder;  // "stdenv" or "python"
  bool structured = false;
  Strings outputs = {"out"};
  Strings hardening;
  Strings links;                          // For symlinkJoin.
  std::map<std::string, Strings> inputs;  // By role: "buildInputs".
  Environment env;
  std::map<std::string, Attribute> attrs;

  static Node FromJson(const std::string& id, const nlohmann::json& json);
  std::string AttrText(const std::string& attribute) const;  // "" if it has none.
  Strings AttrWords(const std::string& attribute) const;
  std::string AllText() const;  // Every text that may hold a marker or a path, a line each.
  // `env` and, without structured attributes, every other attribute too.
  Environment Exported() const;
};

// The derivation's name, with only characters that no shell or build system minds.
std::string FolderNameOf(const Node& node);

// `text` with each `placeholder "NAME"` of the node replaced by `folder`/NAME.
std::string WithOutputs(std::string text, const Node& node, const fs::path& folder);

class Graph {
 public:
  std::map<std::string, Node> nodes;
  std::set<fs::path> files;  // In the recipe's tree or from --arg; they need not exist.

  void Add(Node node);  // After all that it names.
  // `text` for people, with "<NAME>" in place of each marker.
  std::string Readable(std::string_view text) const;
  // Throws InputError for a marker that a recipe has altered.
  const Node& At(const std::string& id) const;
  const Node* NodeAt(std::string_view path) const;  // Null unless `path` starts with a marker.
  std::vector<const Node*> DependenciesOf(const Node& node) const;
  // Each after those that it depends on.
  std::vector<const Node*> Closure(const Strings& ids) const;
  std::vector<fs::path> FilesOf(const Node& node) const;

  // Puts a local tree or archive wherever the `src` of that derivation is used.
  void ReplaceSource(const std::string& id, const fs::path& path);
};

}  // namespace kiln::project::recipe
