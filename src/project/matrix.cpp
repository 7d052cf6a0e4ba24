#include "project/matrix.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "project/schedule.h"

namespace kiln::project {
namespace {

using toolchain::Combination;
using toolchain::Provisioner;
using toolchain::Resolution;
using toolchain::Version;

Strings ListItems(std::string_view list) { return SplitAny(list, ",; "); }

// Newest first. An empty list gives one empty version.
std::vector<Version> ParseVersions(std::string_view list, const char* flag, const char* example) {
  std::vector<Version> versions;
  for (const std::string& item : ListItems(list)) {
    const std::optional<Version> version = Version::Parse(item);
    if (!version || version->parts.size() < 2 || version->parts.size() > 3) {
      throw InputError(fmt::format("{}: '{}' is not a version", flag, item),
                       fmt::format("write it like {} {}", flag, example));
    }
    versions.push_back(*version);
  }
  std::ranges::sort(versions, std::greater());
  versions.erase(std::unique(versions.begin(), versions.end()), versions.end());
  versions.resize(std::max<std::size_t>(versions.size(), 1));
  return versions;
}

std::vector<Combination> Combinations(const BuildOptions& options) {
  Strings backends = ListItems(ToLower(options.toolchain.backend));
  const Strings known = toolchain::BackendNames();
  for (const std::string& backend : backends) {
    if (std::ranges::count(known, backend) != 0) continue;
    throw InputError(fmt::format("--backend: '{}' is not a backend", backend),
                     "choose from " + Join(known, ", "));
  }
  backends.resize(std::max<std::size_t>(backends.size(), 1));
  const std::vector<Version> cudas = ParseVersions(options.cuda_version, "--cuda", "12.8,13.0");
  std::vector<Combination> all;
  for (const Version& python :
       ParseVersions(options.matrix.python, "--python-version", "3.11,3.12")) {
    for (const Version& torch : ParseVersions(options.matrix.torch, "--torch", "2.11,2.14")) {
      for (const std::string& backend : backends) {
        const bool uses_cuda = backend == "cuda" || backend.empty();
        for (const Version& cuda : uses_cuda ? cudas : std::vector<Version>(1)) {
          all.push_back({backend, python, torch, cuda});
        }
      }
    }
  }
  return all;
}

// The options and the environment of one cell, once its toolchain is installed.
class CellContext {
 public:
  CellContext(const Context& whole, Provisioner& provisioner, const Resolution& resolution,
              const fs::path& output)
      : whole_(whole), provisioner_(provisioner), options_(whole.options), env_(whole.env) {
    const toolchain::Provisioned provisioned = provisioner.Install(resolution);
    toolchain::Selection& selection = options_.toolchain;
    if (ListItems(selection.backend).size() > 1) {
      const bool amd = resolution.combination.backend == "rocm";
      selection.archs = toolchain::ArchsFor(
          selection.archs, amd ? toolchain::Backend::kRocm : toolchain::Backend::kCuda);
    }
    selection.backend = resolution.combination.backend;
    selection.python = provisioned.python;
    options_.output = output;
    options_.cuda_version.clear();
    for (const auto& [name, value] : provisioned.env) env_[name] = value;
  }

  Context get() const {
    return {options_, env_, whole_.store, whole_.engine, whole_.compiler, &provisioner_};
  }

 private:
  const Context& whole_;
  Provisioner& provisioner_;
  BuildOptions options_;
  Environment env_;
};

class Matrix {
 public:
  Matrix(const Context& context, toolchain::ProvisionPolicy policy)
      : front_end_(context.options.source.empty() ? FrontEnd{}
                                                  : OpenFrontEnd(context.options.source)),
        context_(context),
        combinations_(Combinations(context.options)),
        provisioner_(context.store, context.env, context.options.toolchain.python,
                     std::move(policy)) {}

  const std::vector<Combination>& combinations() const { return combinations_; }

  // Throws Unavailable for a cell to skip.
  Resolution Admit(const Combination& combination) {
    Resolution resolution = provisioner_.Resolve(combination);
    const std::string label = resolution.combination.Label();
    const std::string identity = front_end_.identify != nullptr
                                     ? front_end_.identify(context_, resolution.combination)
                                     : label;
    const auto [first, is_new] = admitted_.emplace(identity, label);
    if (!is_new) throw toolchain::Unavailable("it is the same variant as " + first->second);
    return resolution;
  }

  // Wheels for different Torch versions have the same name without --label, so each cell gets a
  // folder.
  CellContext Prepare(const Resolution& resolution) {
    const bool apart =
        front_end_.identify == nullptr && combinations_.size() > 1 && !context_.options.label;
    const fs::path& output = context_.options.output;
    return {context_, provisioner_, resolution,
            apart ? output / resolution.combination.Label() : output};
  }

  void Build(const CellBuild& build, const Resolution& resolution, MatrixCell& cell) {
    try {
      const CellContext context = Prepare(resolution);
      cell.python = context.get().options.toolchain.python;
      cell.outputs = build(context.get());
      cell.status = MatrixCell::Status::kBuilt;
    } catch (const Error& error) {
      if (combinations_.size() == 1) throw;
      log::Fail(fmt::format("{}: {}", cell.label, error.what()), error.hint());
      cell.status = MatrixCell::Status::kFailed;
      cell.reason = Split(error.what(), '\n')[0];
    }
  }

 private:
  const FrontEnd front_end_;
  const Context& context_;
  const std::vector<Combination> combinations_;
  Provisioner provisioner_;
  std::map<std::string, std::string> admitted_;  // Identity, and the label that has it.
};

}  // namespace

bool IsMatrix(const BuildOptions& options, SourceKind kind) {
  // A recipe installs a single CUDA itself: it knows which parts it needs, and whether it links
  // Torch.
  return !options.matrix.torch.empty() || !options.matrix.python.empty() ||
         options.matrix.policy.portable || ListItems(options.toolchain.backend).size() > 1 ||
         ListItems(options.cuda_version).size() > (kind == SourceKind::kRecipe ? 1 : 0);
}

std::vector<MatrixCell> BuildMatrix(const Context& context, const CellBuild& build) {
  Matrix matrix(context, context.options.matrix.policy);
  std::vector<MatrixCell> cells;
  std::map<std::size_t, Resolution> admitted;
  Strings reasons;
  for (const Combination& combination : matrix.combinations()) {
    MatrixCell cell{combination.Label()};
    try {
      cell.label = admitted.emplace(cells.size(), matrix.Admit(combination))
                       .first->second.combination.Label();
    } catch (const toolchain::Unavailable& error) {
      if (matrix.combinations().size() == 1) throw;
      cell.reason = error.what();
      reasons.push_back(fmt::format("\n  {}: {}", cell.label, cell.reason));
    }
    cells.push_back(cell);
  }
  if (admitted.empty()) throw InputError("no combination can be built:" + Join(reasons, ""));

  std::vector<ScheduledBuild> builds;
  builds.reserve(admitted.size());
  for (const auto& entry : admitted) {
    builds.push_back({.run = [&] { matrix.Build(build, entry.second, cells[entry.first]); }});
  }
  RunBuilds(context.engine, builds);
  return cells;
}

std::string PlanMatrix(const Context& context, nlohmann::json& json) {
  toolchain::ProvisionPolicy policy = context.options.matrix.policy;
  policy.offline = true;
  Matrix matrix(context, policy);
  std::string text;
  for (const Combination& combination : matrix.combinations()) {
    nlohmann::json cell = {{"label", combination.Label()}};
    try {
      nlohmann::json plan;
      const CellContext prepared = matrix.Prepare(matrix.Admit(combination));
      text += OpenFrontEnd(context.options.source).describe(prepared.get(), plan);
      cell.update({{"status", "ready"}, {"plan", plan}});
    } catch (const toolchain::Unavailable& error) {
      text += fmt::format("{}: skipped, {}\n", combination.Label(), error.what());
      cell.update({{"status", "skipped"}, {"reason", error.what()}});
    } catch (const toolchain::NotFetched& error) {
      text += fmt::format("{}: its toolchain will be installed first\n", combination.Label());
      cell.update({{"status", "to-install"}, {"reason", error.what()}});
    }
    json["variants"].push_back(cell);
  }
  return text;
}

}  // namespace kiln::project
