#include <fmt/core.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/process.h"
#include "project/recipe/evaluate.h"

namespace kiln::project::recipe {
namespace {

using toolchain::Backend;

Machine ImaginedMachine(Backend backend, const std::string& system) {
  return {.tools = {.python = {.version = {{3, 12, 1}}}, .backend = backend},
          .system = system,
          .cuda_version = {{12, 8}},
          .rocm_version = {{6, 3, 3}},
          .cuda_capabilities = {"8.0", "8.6", "9.0"},
          .rocm_targets = {"gfx90a", "gfx942"}};
}

// Null if it fails.
nlohmann::json PlanByRealNix(const nlohmann::json& request) {
  const TempDir scratch;
  WriteFile(scratch / "request.json", request.dump());
  const std::string expression = fmt::format(
      "with import ./src/project/recipe/data/prelude {{ args = {{ }}; record = id: _: id; usePath "
      "= "
      "toString; request = builtins.fromJSON (builtins.readFile \"{}\"); }}; plan // identity",
      (scratch / "request.json").string());
  const ProcessResult result =
      RunProcess({.argv = {"nix-instantiate", "--eval", "--strict", "--json", "--store", "dummy://",
                           "--expr", expression}});
  return result.ok() ? nlohmann::json::parse(result.out) : nlohmann::json();
}

nlohmann::json PlanByUs(const fs::path& file, const Machine& machine, const Catalog& catalog) {
  try {
    const Recipe recipe = Evaluate(file, machine, catalog, {});
    return {{"root", recipe.root},        {"pname", recipe.pname},
            {"version", recipe.version},  {"broken", recipe.broken},
            {"checks", recipe.checks},    {"cudaAndRocm", recipe.cuda_and_rocm},
            {"disabled", recipe.disabled}};
  } catch (const InputError&) {
    return {};
  }
}

// A node's id is the hash of its JSON, which holds the ids of all that it uses. So equal ids at the
// root mean that both evaluators gave identical JSON for every node.
TEST(Prelude, EveryRecipeIsTheSameUnderRealNix) {
  if (!FindProgram("nix-instantiate", CurrentEnvironment())) GTEST_SKIP() << "Nix is not installed";
  const Catalog catalog = Catalog::Load("/nowhere", {});
  int compared = 0;
  for (const fs::path folder : {"recipes", "tests/recipes"}) {
    for (const fs::path& name : ListFiles(folder)) {
      if (name.filename() != "default.nix") continue;
      const fs::path file = FindRecipeFile(folder / name);
      int planned = 0;
      for (const Machine& machine : {ImaginedMachine(Backend::kCuda, "x86_64-linux"),
                                     ImaginedMachine(Backend::kRocm, "x86_64-linux"),
                                     ImaginedMachine(Backend::kCpu, "x86_64-linux"),
                                     ImaginedMachine(Backend::kCpu, "aarch64-darwin")}) {
        const nlohmann::json ours = PlanByUs(file, machine, catalog);
        EXPECT_EQ(ours, PlanByRealNix(MakeRequest(file, machine, catalog, {}))) << file;
        planned += ours.is_null() ? 0 : 1;
      }
      EXPECT_GT(planned, 0) << file;
      ++compared;
    }
  }
  EXPECT_GE(compared, 4);
}

}  // namespace
}  // namespace kiln::project::recipe
