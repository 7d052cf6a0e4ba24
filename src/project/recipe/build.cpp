// Turns a recipe's graph into a plan: gives every node its path, from the inputs up, and makes an
// artifact of each derivation.

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <set>

#include "base/memo.h"
#include "project/output_folder.h"
#include "project/recipe/archs.h"
#include "project/recipe/derivation.h"
#include "project/recipe/fetch.h"
#include "project/recipe/phases.h"
#include "project/recipe/recipe.h"
#include "project/recipe/variables.h"

namespace kiln::project::recipe {
namespace {

// The artifacts of its plan keep it alive.
class RecipePlanner : public std::enable_shared_from_this<RecipePlanner> {
 public:
  explicit RecipePlanner(const Context& context)
      : context_(context),
        prepared_(PreparedRecipe::ForBuild(context)),
        build_(context, prepared_),
        fetcher_(context, machine_.tools.python,
                 [this](const Node& node, const fs::path& folder) { PostFetch(node, folder); }) {}

  BuildPlan Plan() {
    ArchReview::Of(recipe_.Root(), machine_).Warn(machine_);
    BuildPlan plan;
    for (const Node* node : recipe_.Needed()) {
      if (node->kind == Node::kDerivation) {
        if (!PlaceIfOnePrefix(*node)) AddDerivation(*node, plan);
      } else if (node->kind == Node::kFetch) {
        build_.Place(*node, fetcher_.PathOf(*node));
      } else if (node->kind == Node::kLocalSource) {
        build_.Place(*node, node->path);
        stamps_[node->id] = StampOfSource(node->path);
      } else {
        build_.PlaceInput(*node);
        for (const fs::path& output : prepared_.inputs.found.at(node->id).outputs) {
          stamps_[node->id] += StampOfTree(output).Hex();
        }
      }
    }
    return plan;
  }

 private:
  std::string StampOfSource(const fs::path& path) const {
    if (!fs::is_directory(path)) return context_.store.FileDigest(path).value_or(Digest()).Hex();
    return DigestOfSourceFolder(build_, path).Hex();
  }

  void PostFetch(const Node& node, const fs::path& folder) const {
    const Node script{.id = node.id,
                      .name = node.name,
                      .attrs = {{"buildCommand", {Attribute::kText, {node.fetch.post_fetch}}}}};
    PhaseRun(build_, script, folder).Run(false, false);
  }

  // Only now, so that a build which is up to date needs no download.
  void FetchFor(const Node& node) {
    const Node* source = recipe_.graph.NodeAt(recipe_.Root().AttrText("src"));
    for (const Node* needed : recipe_.graph.Closure({node.id})) {
      if (needed->kind != Node::kFetch) continue;
      fetched_.Get(needed->id, [this, needed, source] {
        fetcher_.Ensure(*needed, needed == source);
        return true;
      });
    }
  }

  // Most joins are of the parts of one toolkit, which here is whole already.
  bool PlaceIfOnePrefix(const Node& node) {
    std::set<std::string> prefixes;
    for (const std::string& path : node.links) prefixes.insert(build_.Resolve(path));
    const auto is_input = [&](const Node* part) { return part->kind == Node::kInput; };
    if (node.id == recipe_.root || prefixes.size() != 1 || !node.AttrText("buildCommand").empty() ||
        !std::ranges::all_of(recipe_.graph.DependenciesOf(node), is_input)) {
      return false;
    }
    build_.PlaceAsAlias(node, *prefixes.begin());
    for (const Node* part : recipe_.graph.DependenciesOf(node))
      stamps_[node.id] += stamps_[part->id];
    return true;
  }

  fs::path FolderFor(const Node& node) const {
    if (node.id == recipe_.root) return context_.options.output / FolderNameOf(node);
    const toolchain::Toolchain& tools = build_.machine.tools;
    Hasher place;
    place.Add(node.id).Add(build_.Resolve(node.AllText())).Add(tools.python.executable.native());
    place.Add(tools.Describe()).Add(Join(tools.Archs(), " "));
    return build_.folder() / "built" /
           fmt::format("{}-{}", place.Finish().Hex().substr(0, 16), FolderNameOf(node));
  }

  void AddDerivation(const Node& node, BuildPlan& plan) {
    const fs::path folder = FolderFor(node);
    Artifact artifact = ArtifactOf(build_, node, folder);
    Hasher parts;
    parts.Add(node.id);
    for (const fs::path& file : recipe_.graph.FilesOf(node)) parts.Add(StampOfSource(file));
    for (const Node* input : recipe_.graph.DependenciesOf(node)) parts.Add(stamps_[input->id]);
    for (const Node* needed : recipe_.graph.Closure({node.id})) {
      if (planned_.contains(needed->id)) artifact.needs.push_back(planned_.at(needed->id));
    }
    artifact.produce = [self = shared_from_this(), &node, artifact](const fs::path&) {
      self->FetchFor(node);
      return ProduceDerivation(self->build_, node, artifact);
    };
    if (std::ranges::count(recipe_.checks, node.id) == 0) {
      artifact.key_parts = [self = shared_from_this(), &node, folder,
                            digest = parts.Finish()](Hasher& key) {
        // The variables follow what is in the outputs of those that it needs.
        key.Add(digest).Add(WriteVariables(node, self->build_, folder, {}));
      };
    }
    build_.Place(node, folder);
    planned_[node.id] = plan.size();
    plan.push_back(std::move(artifact));
  }

  const Context& context_;
  const PreparedRecipe prepared_;
  const Machine& machine_ = prepared_.machine;
  const Recipe& recipe_ = prepared_.recipe;
  RecipeBuild build_;
  Fetcher fetcher_;
  Memo<std::string, bool> fetched_;
  // By id.
  std::map<std::string, std::string> stamps_;   // Of content that the id does not cover.
  std::map<std::string, std::size_t> planned_;  // The place in the plan.
};

}  // namespace

BuildPlan PlanRecipe(const Context& context) {
  return std::make_shared<RecipePlanner>(context)->Plan();
}

}  // namespace kiln::project::recipe
