// Walks a recipe's graph from the inputs up. A derivation whose scripts would be given the same as
// last time, and whose compiles would read the same, is not run again.

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "package/variant.h"
#include "project/recipe/archs.h"
#include "project/recipe/fetch.h"
#include "project/recipe/finish.h"
#include "project/recipe/outputs.h"
#include "project/recipe/phase_log.h"
#include "project/recipe/recipe.h"
#include "project/recipe/variables.h"
#include "toolchain/probe.h"

namespace kiln::project::recipe {
namespace {

void RequireBuildable(const Recipe& recipe, const Inputs& inputs) {
  const std::string& name = recipe.Root().name;
  if (recipe.cuda_and_rocm) {
    throw InputError(fmt::format("cannot build {}: CUDA and ROCm are mutually exclusive", name),
                     "choose one with --backend, and leave cudaSupport and rocmSupport to it");
  }
  if (!recipe.broken.empty()) {
    throw InputError(fmt::format("the recipe says that {} is broken here:\n  {}", name,
                                 Join(recipe.broken, "\n  ")),
                     "try another --backend, --python or --arg; `torchkiln plan` shows the effect");
  }
  if (!inputs.missing.empty()) {
    throw InputError(fmt::format("{} needs what is missing here:\n{}", name, inputs.ListMissing()),
                     "torchkiln installs nothing itself; supply these and run it again");
  }
}

class GraphBuilder {
 public:
  explicit GraphBuilder(RecipeBuild& build)
      : build_(build),
        context_(build.context),
        recipe_(build.recipe),
        fetcher_(context_, build.machine.tools.python,
                 [this](const Node& node, const fs::path& folder) { PostFetch(node, folder); }) {}

  BuildResult Build() {
    for (const Node* node : recipe_.Needed()) {
      if (node->kind == Node::kDerivation) {
        BuildDerivation(*node);
      } else if (node->kind == Node::kFetch) {
        build_.Place(*node, fetcher_.PathOf(*node));
      } else if (node->kind == Node::kLocalSource) {
        build_.Place(*node, node->path);
        stamps_[node->id] = StampOfSource(node->path);
      } else {
        build_.PlaceInput(*node);
        for (const fs::path& output : build_.inputs.found.at(node->id).outputs) {
          stamps_[node->id] += StampOfTree(output).Hex();
        }
      }
    }
    return result_;
  }

 private:
  std::string StampOfSource(const fs::path& path) const {
    if (!fs::is_directory(path)) return context_.store.FileDigest(path).value_or(Digest()).Hex();
    return OpenSourceFolder(build_, path).ContentDigest(context_.store).Hex();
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
      if (needed->kind == Node::kFetch && fetched_.insert(needed->id).second)
        fetcher_.Ensure(*needed, needed == source);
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

  std::string KeyOf(const Node& node, const fs::path& folder) {
    const toolchain::Toolchain& tools = build_.machine.tools;
    const BuildOptions& options = context_.options;
    Hasher key;
    key.Add(context_.store.FileDigest(fs::read_symlink("/proc/self/exe")).value_or(Digest()));
    key.Add(node.id).Add(WriteVariables(node, build_, folder, {}));
    key.Add(tools.python.stamp).Add(tools.Describe());
    key.Add(fmt::format("{} {} {} {}", tools.archs_requested, options.compile.prune,
                        options.compile.verify, build_.confinement.has_value()));
    for (const auto& [name, value] : build_.env) key.Add(name).Add(value);
    for (const fs::path& file : recipe_.graph.FilesOf(node)) key.Add(StampOfSource(file));
    for (const Node* input : recipe_.graph.DependenciesOf(node)) key.Add(stamps_[input->id]);
    return key.Finish().Hex();
  }

  bool StillHolds(const BuildRecord& record, const std::string& key) const {
    if (record.key != key || !record.receipts || context_.options.allow_network) return false;
    if (!record.wheel.empty() && DigestOfWheel(record) != record.wheel_digest) return false;
    // The key vouches for the source, and the rest of the work folder was made from it.
    const std::optional<int> steps = context_.compiler.StillHolds(
        *record.receipts, {{"source", {}}, {"work", {}}, {"build", {}}});
    if (steps) context_.engine.CountCached(*steps);
    return steps.has_value();
  }

  std::string DigestOfWheel(const BuildRecord& record) const {
    return context_.store.FileDigest(context_.options.output / record.wheel)
        .value_or(Digest())
        .Hex();
  }

  void BuildDerivation(const Node& node) {
    if (PlaceIfOnePrefix(node)) return;
    const bool is_check = std::ranges::count(recipe_.checks, node.id) > 0;
    OutputFolder folder(FolderFor(node), build_.folder() / "locks");
    const std::string key = KeyOf(node, folder.path());
    std::optional<BuildRecord> record = folder.Recall();
    if (record && !is_check && StillHolds(*record, key)) {
      (node.id == recipe_.root ? log::Info
                               : log::Detail)(node.name + " is unchanged since its last build");
      WarnOfCmakeFindings(record->notes);
    } else {
      record = RunPhases(node, key, folder, is_check);
    }
    if (is_check) log::Info(fmt::format("The check {} passed", node.name));
    build_.Place(node, folder.path());
    stamps_[node.id] = record->tree + key;
    if (node.id == recipe_.root) ListOutputs(node, folder.path(), record->wheel);
  }

  BuildRecord RunPhases(const Node& node, const std::string& key, OutputFolder& folder,
                        bool is_check) {
    const bool is_root = node.id == recipe_.root;
    FetchFor(node);
    (is_root || !node.attrs.contains("buildCommand") ? log::Info : log::Detail)(
        fmt::format("Building {} with {}", node.name, build_.machine.tools.Describe()));
    folder.Begin();
    PhaseRun run(build_, node, folder.path());
    run.Run(is_root, is_check);
    BuildRecord record{.key = key, .receipts = run.report().receipts, .notes = run.findings()};
    if (context_.options.allow_network) record.receipts.reset();
    if (!is_root) {
      CheckImports(build_, node, run, folder.path());
      return folder.Commit(record);
    }
    const TempDir scratch = context_.store.MakeScratch();
    if (const fs::path wheel = FinishPackage(build_, run, folder.path(), scratch.path());
        !wheel.empty()) {
      record.wheel = wheel.filename();
      WriteFileAtomically(context_.options.output / record.wheel, ReadFile(wheel));
      record.wheel_digest = DigestOfWheel(record);
    }
    return folder.Commit(record);
  }

  // A wheel stands for `out` too, unless that holds more than the wheel can.
  void ListOutputs(const Node& node, const fs::path& folder, const std::string& wheel) {
    if (!wheel.empty()) result_.outputs.push_back(context_.options.output / wheel);
    const auto in_wheel = [&](const fs::path& file) {
      return IsWithin(file, build_.machine.SitePackages()) || IsWithin(file, "bin");
    };
    if (!wheel.empty() && node.outputs.size() == 1 &&
        std::ranges::all_of(ListFiles(folder / node.outputs[0]), in_wheel)) {
      return;
    }
    for (const std::string& output : node.outputs) result_.outputs.push_back(folder / output);
  }

  RecipeBuild& build_;
  const Context& context_;
  const Recipe& recipe_;
  Fetcher fetcher_;
  std::set<std::string> fetched_;
  std::map<std::string, std::string> stamps_;  // By id: of content that the id does not cover.
  BuildResult result_;
};

}  // namespace

BuildResult BuildRecipe(const Context& context) {
  const fs::path file = FindRecipeFile(context.options.source);
  const Machine machine = Machine::ForBuild(context);
  const Catalog catalog = Catalog::Load(file.parent_path(), context.env);
  const Recipe recipe = Evaluate(file, machine, catalog, context.options.recipe);
  const Inputs inputs = Inputs::Find(recipe, machine, catalog);
  RequireBuildable(recipe, inputs);
  package::RequireWritableFolder(context.options.output);
  ArchReview::Of(recipe.Root(), machine).Warn(machine);
  RecipeBuild build(context, machine, catalog, recipe, inputs);
  return GraphBuilder(build).Build();
}

}  // namespace kiln::project::recipe
