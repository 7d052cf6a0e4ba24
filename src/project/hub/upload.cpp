#include "project/hub/upload.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "audit/check.h"
#include "audit/subject.h"
#include "base/error.h"
#include "base/log.h"
#include "base/toml.h"
#include "package/variant.h"
#include "source/python_script.h"
#include "toolchain/probe.h"

namespace kiln::project::hub {
namespace {

// One key of [general.hub], or "".
std::string HubSetting(const fs::path& folder, const char* key) {
  for (const fs::path& project : {folder, folder.parent_path()}) {
    if (!toolchain::Present(project / "build.toml")) continue;
    const TomlValue manifest = TomlValue::Read(project / "build.toml");
    const TomlValue* hub = manifest.Require("general").Find("hub");
    return hub != nullptr ? hub->StringOr(key) : "";
  }
  return "";
}

// Returns the kernel's name and version.
std::pair<std::string, std::int64_t> CheckForUpload(const fs::path& variant, bool any_abi) {
  const nlohmann::json metadata =
      nlohmann::json::parse(TryReadFile(variant / "metadata.json").value_or(""), nullptr, false);
  if (!metadata.is_object() || !metadata.value("name", nlohmann::json()).is_string() ||
      !metadata.value("version", nlohmann::json()).is_number_integer()) {
    throw InputError(
        fmt::format("{} gives no name and version", (variant / "metadata.json").string()),
        "build the variant again");
  }
  if (metadata.contains("digest") && metadata["digest"] != package::VariantDigest(variant)) {
    throw Error(fmt::format("{} has changed since it was built", variant.string()),
                "build it again; `torchkiln audit` names the files");
  }
  if (const Strings faults = any_abi ? Strings() : audit::CheckAbi(variant, {}); !faults.empty()) {
    throw Error(fmt::format("{} breaks the Hub's ABI rules:\n  {}", variant.filename().string(),
                            Join(faults, "\n  ")),
                "build it with --portable; for your own machines alone, upload it with --any-abi");
  }
  return {metadata["name"], metadata["version"]};
}

}  // namespace

UploadResult UploadVariants(const UploadRequest& request, const toolchain::Python& python,
                            const Environment& env) {
  const fs::path folder = Absolute(request.folder);
  const std::vector<fs::path> variants = audit::VariantsIn(folder);
  if (variants.empty()) {
    throw InputError(fmt::format("{} holds no variants of a Hub kernel", folder.string()),
                     "name the folder that `torchkiln build -o` wrote to");
  }
  UploadResult result{request.repo_id, request.branch};
  if (result.repo_id.empty()) result.repo_id = HubSetting(folder, "repo-id");
  if (result.repo_id.empty()) {
    throw InputError("there is no repository to upload to",
                     "give --repo-id USER/NAME, or set repo-id under [general.hub] in build.toml");
  }

  std::set<std::pair<std::string, std::int64_t>> kernels;
  for (const fs::path& variant : variants) {
    kernels.insert(CheckForUpload(variant, request.any_abi));
    result.variants.push_back(variant.filename());
  }
  if (kernels.size() > 1) {
    Strings names;
    for (const auto& [name, version] : kernels)
      names.push_back(fmt::format("{} v{}", name, version));
    throw InputError(fmt::format("{} holds variants of {}", variants[0].parent_path().string(),
                                 Join(names, " and ")),
                     "remove those that are left from another build");
  }
  if (result.branch.empty()) result.branch = HubSetting(folder, "branch");
  if (result.branch.empty()) result.branch = fmt::format("v{}", kernels.begin()->second);

  const TempDir scratch;
  Command command =
      source::ScriptCommand(python.executable, scratch.path(), "project/hub/data/upload.py",
                            {{"repo_id", result.repo_id},
                             {"branch", result.branch},
                             {"private", request.is_private},
                             {"variants", Strings(variants.begin(), variants.end())},
                             {"answer", scratch / "answer.json"}});
  command.env = env;
  command.on_output = log::Raw;
  RunProcess(command);
  const nlohmann::json answer =
      nlohmann::json::parse(TryReadFile(scratch / "answer.json").value_or(""), nullptr, false);
  if (!answer.is_object()) throw Error("the upload failed", "see the messages above");
  if (answer.contains("error")) {
    throw Error(fmt::format("cannot upload to {}: {}", result.repo_id, answer.value("error", "")),
                answer.value("hint", ""));
  }
  result.repo_id = answer.at("repo_id");
  result.url = answer.at("url");
  result.changed = answer.at("changed");
  return result;
}

}  // namespace kiln::project::hub
