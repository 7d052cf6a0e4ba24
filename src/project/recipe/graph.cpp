#include "project/recipe/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "nix/hashes.h"

namespace kiln::project::recipe {
namespace {

constexpr std::string_view kMarkerStart = "/@kiln/";

Attribute ReadAttribute(const nlohmann::json& json) {
  if (json.is_string()) return {Attribute::kText, {json.get<std::string>()}};
  if (json.is_array()) return {Attribute::kList, json.get<Strings>()};
  Attribute set{Attribute::kSet};
  for (const auto& item : json.items()) {
    set.words.insert(set.words.end(), {item.key(), item.value().get<std::string>()});
  }
  return set;
}

Fetch ReadFetch(const nlohmann::json& json) {
  return {.method = json.at("method"),
          .urls = json.at("urls"),
          .hash = json.at("hash"),
          .algorithm = json.at("algorithm"),
          .rev = json.value("rev", ""),
          .submodules = json.value("submodules", false),
          .strip_root = json.value("stripRoot", true),
          .executable = json.value("executable", false),
          .post_fetch = json.at("postFetch"),
          .unsupported = json.value("unsupported", Strings())};
}

// Names become parts of paths.
void CheckFileName(const std::string& name, std::string_view what) {
  if (!name.empty() && name.size() <= 200 && !name.starts_with('.') && !Contains(name, "/")) return;
  throw InputError(fmt::format("'{}' cannot be {}", name, what),
                   "use up to 200 characters, with no slash and no dot in front");
}

}  // namespace

std::string Marker::Text() const { return fmt::format("{}{}.{}@", kMarkerStart, id, output); }

std::vector<Marker> Marker::AllIn(std::string_view text) {
  std::vector<Marker> markers;
  ReplaceMarkers(text, [&](const Marker& marker) { return markers.emplace_back(marker).id; });
  return markers;
}

std::string ReplaceMarkers(std::string_view text,
                           const std::function<std::string(const Marker&)>& path_of) {
  std::string result;
  while (true) {
    const size_t start = text.find(kMarkerStart);
    const size_t dot = text.find('.', start);
    const size_t end = text.find('@', dot);
    if (end == std::string_view::npos) return result.append(text);
    const size_t id = start + kMarkerStart.size();
    result += text.substr(0, start);
    result += path_of(
        {std::string(text.substr(id, dot - id)), std::string(text.substr(dot + 1, end - dot - 1))});
    text.remove_prefix(end + 1);
  }
}

Node Node::FromJson(const std::string& id, const nlohmann::json& json) {
  Node node{.id = id, .name = json.at("name")};
  if (json.at("kind") == "input") {
    node.kind = kInput;
    node.scope = json.at("scope");
    return node;
  }
  if (json.at("kind") == "fetch") {
    node.kind = kFetch;
    node.fetch = ReadFetch(json);
    return node;
  }
  node.builder = json.at("builder");
  node.structured = json.at("structured");
  json.at("outputs").get_to(node.outputs);
  json.at("hardening").get_to(node.hardening);
  json.at("links").get_to(node.links);
  json.at("inputs").get_to(node.inputs);
  for (const auto& item : json.at("env").items()) node.env[item.key()] = item.value();
  for (const auto& item : json.at("attrs").items()) {
    node.attrs[item.key()] = ReadAttribute(item.value());
  }
  for (const std::string& output : node.outputs) CheckFileName(output, "the name of an output");
  return node;
}

std::string Node::AttrText(const std::string& attribute) const {
  const auto found = attrs.find(attribute);
  return found == attrs.end() ? "" : found->second.Text();
}

Strings Node::AttrWords(const std::string& attribute) const {
  return SplitAny(AttrText(attribute));
}

std::string Node::AllText() const {
  Strings texts = {name,      Join(in_name, "\n"),    fetch.post_fetch,
                   fetch.rev, Join(fetch.urls, "\n"), Join(links, "\n")};
  for (const auto& [role, paths] : inputs) texts.push_back(Join(paths, "\n"));
  for (const auto& [variable, value] : env) texts.push_back(value);
  for (const auto& [attribute, value] : attrs) texts.push_back(Join(value.words, "\n"));
  return Join(texts, "\n");
}

Environment Node::Exported() const {
  Environment exported = env;
  if (structured) return exported;
  for (const auto& [attribute, value] : attrs) exported.emplace(attribute, value.Text());
  return exported;
}

std::string FolderNameOf(const Node& node) {
  std::string name = node.name.substr(0, 100);
  const auto odd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; };
  std::ranges::replace_if(name, odd, '_');
  return name.empty() || name[0] == '.' || name[0] == '-' ? "_" + name : name;
}

std::string WithOutputs(std::string text, const Node& node, const fs::path& folder) {
  for (const std::string& output : node.outputs) {
    text = ReplaceAll(text, nix::OutputPlaceholder(output), (folder / output).native());
  }
  return text;
}

void Graph::Add(Node node) {
  for (const Marker& marker : Marker::AllIn(node.name)) node.in_name.push_back(marker.Text());
  node.name = Readable(node.name);
  const std::string id = node.id;
  nodes[id] = std::move(node);
}

std::string Graph::Readable(std::string_view text) const {
  return ReplaceMarkers(text, [&](const Marker& marker) {
    const auto found = nodes.find(marker.id);
    return fmt::format("<{}>", found == nodes.end() ? "a package" : found->second.name);
  });
}

const Node& Graph::At(const std::string& id) const {
  const auto found = nodes.find(id);
  if (found != nodes.end()) return found->second;
  throw InputError("the recipe takes the path of a package apart, which is not supported",
                   "use the path as a whole, as in \"${package}/lib\"");
}

const Node* Graph::NodeAt(std::string_view path) const {
  const std::vector<Marker> markers = Marker::AllIn(path);
  return markers.empty() || !path.starts_with(kMarkerStart) ? nullptr : &At(markers[0].id);
}

std::vector<const Node*> Graph::DependenciesOf(const Node& node) const {
  std::vector<const Node*> dependencies;
  for (const Marker& marker : Marker::AllIn(node.AllText())) {
    const Node* dependency = &At(marker.id);
    if (std::ranges::count(dependencies, dependency) == 0) dependencies.push_back(dependency);
  }
  return dependencies;
}

std::vector<const Node*> Graph::Closure(const Strings& ids) const {
  std::vector<const Node*> order;
  std::set<const Node*> seen;
  const std::function<void(const Node*)> visit = [&](const Node* node) {
    if (!seen.insert(node).second) return;
    std::ranges::for_each(DependenciesOf(*node), visit);
    order.push_back(node);
  };
  for (const std::string& id : ids) visit(&At(id));
  return order;
}

std::vector<fs::path> Graph::FilesOf(const Node& node) const {
  const std::string text = node.AllText();
  std::vector<fs::path> used;
  std::ranges::copy_if(files, std::back_inserter(used),
                       [&](const fs::path& file) { return Contains(text, file.native()); });
  return used;
}

void Graph::ReplaceSource(const std::string& id, const fs::path& path) {
  const std::string old = At(id).AttrText("src");
  const Node* replaced = NodeAt(old);
  const std::string source_id = replaced != nullptr ? replaced->id : "source";
  nodes[source_id] = {.kind = Node::kLocalSource, .id = source_id, .name = "source", .path = path};
  for (auto& [other_id, node] : nodes) {
    if (other_id == id || (!old.empty() && node.AttrText("src") == old)) {
      node.attrs["src"] = {Attribute::kText, {Marker{source_id, "out"}.Text()}};
    }
  }
}

}  // namespace kiln::project::recipe
