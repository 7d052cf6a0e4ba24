#include "project/finish_wheel.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/version.h"
#include "package/label.h"
#include "package/sbom.h"

namespace kiln::project {
namespace {

void MakeTagsHonest(package::Wheel& wheel, const toolchain::Python& python) {
  bool native = false;
  bool for_one_python = false;
  for (const std::string& file : wheel.Files()) {
    if (wheel.Peek(file, 4) != "\177ELF") continue;
    native = true;
    for_one_python = for_one_python || file.ends_with(python.extension_suffix);
  }
  const std::string claimed = wheel.name().FileName();
  if (native && wheel.name().platform_tag == "any") wheel.Retag("", "", python.platform_tag);
  if (for_one_python) wheel.Retag(python.python_tag, python.abi_tag, "");
  if (wheel.name().FileName() != claimed) {
    log::Note(fmt::format("{} promises more than its native code allows, so it is named {}",
                          claimed, wheel.name().FileName()));
  }
}

void RecordBuild(package::Wheel& wheel, const Artifact& artifact, const Strings& gpu_archs) {
  const toolchain::Toolchain& tools = artifact.tools;
  nlohmann::json record = {{"format", 1},
                           {"torchkiln", ProgramVersion()},
                           {"backend", toolchain::BackendName(tools.backend)},
                           {"python", tools.python.version.Text()},
                           {"compiler", tools.host.Text()},
                           {"gpu_archs", gpu_archs}};
  if (tools.python.torch) {
    record["torch"] = tools.python.torch->full_version;
    record["cxx11_abi"] = tools.python.torch->cxx11_abi;
  }
  if (tools.cuda) record["cuda"] = tools.cuda->version.Text();
  if (tools.rocm) record["rocm"] = tools.rocm->version.Text();
  if (artifact.source_record) record["source"] = artifact.source_record->ToJson();
  wheel.AddMetadataFile("torchkiln.json", record.dump(2) + "\n");
}

}  // namespace

void FinishWheel(const Context& context, const Artifact& artifact, Product& product) {
  if (!product.wheel) return;
  package::Wheel& wheel = *product.wheel;
  const toolchain::Toolchain& tools = artifact.tools;
  MakeTagsHonest(wheel, tools.python);
  if (context.options.matrix.policy.portable && wheel.name().platform_tag != "any") {
    // The audit holds the wheel to this tag.
    wheel.Retag("", "", "manylinux_2_28_" + tools.python.machine);
  }
  if (product.uses_torch) RecordBuild(wheel, artifact, product.wheel_archs);
  if (context.options.label) package::AddLabel(wheel, tools);
  package::WriteSbom(wheel);
}

}  // namespace kiln::project
