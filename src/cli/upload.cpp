#include "project/hub/upload.h"

#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "audit/report.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/options.h"

namespace kiln::cli {
namespace {

struct UploadFlags {
  std::string folder = ".";
  std::string python;
  bool json = false;
  project::hub::UploadRequest request;
};

int RunUpload(UploadFlags& flags) {
  const Environment env = CurrentEnvironment();
  store::Store store(store::DefaultRoot(env));
  flags.request.folder = flags.folder;
  const project::hub::UploadResult result = project::hub::UploadVariants(
      flags.request, toolchain::FindPython(store, flags.python, env), env);
  if (flags.json) {
    PrintJson({{"repo_id", result.repo_id},
               {"branch", result.branch},
               {"url", result.url},
               {"variants", result.variants},
               {"changed", result.changed}});
  } else {
    fmt::print("{}\n", result.url);
  }
  log::Info(fmt::format("{} {} on branch {} of {}", result.changed ? "put" : "already had",
                        audit::Counted(result.variants.size(), "variant"), result.branch,
                        result.repo_id));
  return 0;
}

}  // namespace

Subcommand UploadCommand() {
  const auto flags = std::make_shared<UploadFlags>();
  project::hub::UploadRequest& request = flags->request;
  return {
      .name = "upload",
      .summary = "Check a kernel's built variants, and upload them to the Hugging Face Hub",
      .example = "torchkiln upload dist --repo-id my-team/rmsnorm",
      .options =
          {{"DIR", "", "The folder of variants, or the project (default: .)", &flags->folder},
           {"--repo-id", "USER/NAME", "The repository (default: build.toml's)", &request.repo_id},
           {"--branch", "NAME",
            "The branch (default: build.toml's, else v and the kernel's version)", &request.branch},
           {"--private", "", "If the repository has to be created, make it private",
            &request.is_private},
           {"--any-abi", "", "Also upload variants that break the Hub's ABI rules",
            &request.any_abi},
           {"--python", "PATH", "An environment with huggingface_hub (default: the active one)",
            &flags->python},
           {"--json", "", "Print the result as one JSON object", &flags->json}},
      .run = [flags] { return RunUpload(*flags); }};
}

}  // namespace kiln::cli
