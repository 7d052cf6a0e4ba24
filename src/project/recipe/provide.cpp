#include "project/recipe/provide.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "package/metadata.h"
#include "project/recipe/pinned_files.h"
#include "toolchain/provision.h"

namespace kiln::project::recipe {
namespace {

using toolchain::Provisioner;

Provisioner ProvisionerFor(const Context& context, const Machine& machine, bool may_fetch,
                           bool portable = false) {
  toolchain::ProvisionPolicy policy = context.options.matrix.policy;
  policy.offline = policy.offline || !may_fetch;
  policy.portable = portable;
  return {context.store, machine.env, machine.tools.python.executable, policy};
}

// What to ask of each installer. Sets, so that the lock file's requests do not depend on the order.
struct Requests {
  std::set<std::string> conda, python, wheels;
  bool for_cuda = false;  // Something from conda-forge must suit the CUDA in use.
  bool toolkit = false;   // It takes a whole toolkit.

  void Add(const Demand& demand, const Package& package, const Machine& machine) {
    const std::string versions = demand.limit.And(package.install_version).Text();
    const std::string project = package.PypiName(machine.cuda_version[0]);
    if (demand.scope == "extra") {
      python.insert(project + demand.name.substr(demand.name.find('[')));
    } else if (package.InstalledFrom() == Package::Origin::kPythonPackage) {
      python.insert(project + versions);
    } else if (package.InstalledFrom() == Package::Origin::kWheel) {
      wheels.insert(project + versions);
    } else {
      for (const std::string& name : SplitAny(package.conda + versions)) conda.insert(name);
      const bool of_cuda = demand.scope == "cudaPackages";
      for_cuda = for_cuda || of_cuda || !package.links_cuda.empty();
      toolkit = toolkit || (of_cuda && !machine.cuda);
    }
  }
};

Strings Listed(const std::set<std::string>& set) { return {set.begin(), set.end()}; }

void ProvideFromChannel(Provisioner& provisioner, Requests requests, Machine& machine) {
  const toolchain::Version cuda = machine.cuda_version.MajorMinor();
  if (requests.for_cuda) requests.conda.insert("cuda-version=" + cuda.Text());
  if (!requests.toolkit) {
    return machine.provided.push_back(
        provisioner.InstallFromChannel("inputs", Listed(requests.conda)));
  }
  // In one prefix with nvcc, since CMake looks for the toolkit's parts beside that.
  requests.conda.insert("cuda-nvcc-impl");
  // Not one initialiser: GCC 12 destroys a nested aggregate twice if a later member throws.
  toolchain::Resolution resolution;
  resolution.combination.cuda = cuda;
  resolution.cuda = provisioner.PinConda(Listed(requests.conda));
  const Environment env = provisioner.Install(resolution).env;
  machine.provided.emplace_back(env.at("CUDA_HOME"));
  machine.UseTools(env);
}

// The limits that may bear on Python packages, whether or not the recipe lists those itself.
Strings PythonConstraints(const Inputs& inputs, const Catalog& catalog, int cuda_major) {
  Strings constraints;
  for (const auto& [name, limit] : inputs.limits) {
    const Package* package = catalog.Find("packages", name);
    if (package == nullptr || limit.empty()) continue;
    if (package->InstalledFrom() != Package::Origin::kPythonPackage) continue;
    constraints.push_back(package->PypiName(cuda_major) + limit.Text());
  }
  return constraints;
}

}  // namespace

void ProvidePython(const Context& context, const toolchain::Version& version, bool with_torch,
                   bool may_fetch, Machine& machine) {
  Provisioner provisioner = ProvisionerFor(context, machine, may_fetch);
  const toolchain::Combination wanted{.backend = "cpu", .python = version};
  const toolchain::Provisioned provisioned = provisioner.Install(
      with_torch
          ? provisioner.Resolve(wanted)
          : toolchain::Resolution{wanted, provisioner.PinConda({"python=" + version.Text()})});
  machine.selection.python = provisioned.python;
  machine.UseTools(provisioned.env);
}

void ProvideInputs(const Context& context, const Catalog& catalog, const Inputs& inputs,
                   bool may_fetch, Machine& machine) {
  const int cuda_major = machine.cuda_version[0];
  Requests requests;
  std::vector<Demand> sources;
  for (const Missing& input : inputs.missing) {
    if (!input.installable) continue;
    if (input.demand.scope == "source") {
      sources.push_back(input.demand);
    } else {
      requests.Add(input.demand, *PackageBehind(input.demand, catalog), machine);
    }
  }

  Provisioner provisioner = ProvisionerFor(context, machine, may_fetch);
  if (!requests.conda.empty()) ProvideFromChannel(provisioner, requests, machine);
  if (!requests.wheels.empty()) {
    machine.provided.push_back(
        provisioner.InstallFromIndex("input-files", Listed(requests.wheels)));
  }
  if (!requests.python.empty()) {
    machine.python_prefix = provisioner.InstallBeside(
        "input-packages", Listed(requests.python), PythonConstraints(inputs, catalog, cuda_major));
    if (!machine.python_prefix.empty()) machine.provided.push_back(machine.python_prefix);
    for (const Missing& input : inputs.missing) {
      if (input.installable && input.demand.scope == "extra")
        machine.provided_extras.insert(input.name);
    }
  }
  PinnedFiles files(context, may_fetch);
  std::map<std::string, std::string> versions = DistributionsIn(machine.python_prefix);
  versions.insert(machine.distributions.begin(), machine.distributions.end());
  for (const Demand& demand : sources) {
    // A recipe may take the package's version along with its source.
    const std::string project = PackageBehind(demand, catalog)->PypiName(cuda_major);
    const std::string version = versions[package::NormalizeName(project)];
    machine.supplied[demand.name] = {
        files.Sdist(project, version, machine.tools.python.executable)};
  }
}

void ProvidePortableCompiler(const Context& context, Machine& machine) {
  machine.UseTools(ProvisionerFor(context, machine, true, true).Install({}).env);
}

}  // namespace kiln::project::recipe
