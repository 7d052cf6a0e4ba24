#include "package/label.h"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::package {
namespace {

// Torch keeps its ABI within a minor release, but not from one nightly build to the next.
bool IsFinalRelease(const std::string& public_version) {
  return toolchain::Version::Parse(public_version).has_value();
}

std::string PublicVersion(const toolchain::Torch& torch) {
  return Split(ToLower(torch.full_version), '+')[0];
}

}  // namespace

std::string LabelFor(const toolchain::Toolchain& tools) {
  const toolchain::Torch& torch = tools.python.RequireTorch();
  std::string compute = "cpu";
  if (tools.cuda) compute = "cu" + tools.cuda->version.Compact();
  if (tools.rocm) compute = "rocm" + tools.rocm->version.Compact();
  const std::string version = PublicVersion(torch);
  return compute + "torch" +
         (IsFinalRelease(version) ? torch.version.MajorMinor().Text() : version);
}

void AddLabel(Wheel& wheel, const toolchain::Toolchain& tools) {
  const std::string label = LabelFor(tools);
  const std::string version = wheel.name().version;
  if (LabelOf(version) != label) {
    wheel.SetVersion(version + (Contains(version, "+") ? "." : "+") + label);
  }
  const toolchain::Torch& torch = *tools.python.torch;
  const std::string pin = IsFinalRelease(PublicVersion(torch))
                              ? fmt::format("torch=={}.*", torch.version.MajorMinor().Text())
                              : "torch==" + PublicVersion(torch);
  Metadata metadata = wheel.ReadMetadata();
  Strings requirements = metadata.GetAll("Requires-Dist");
  // The project's own bounds stay, since they may be narrower.
  std::erase_if(requirements, [&](const std::string& old) { return old == "torch" || old == pin; });
  requirements.push_back(pin);
  metadata.Set("Requires-Dist", requirements);
  wheel.WriteMetadata(metadata);
}

std::string LabelOf(std::string_view version) {
  const std::size_t torch = version.rfind("torch");
  if (torch == std::string_view::npos || !Contains(version.substr(0, torch), "+")) return "";
  const std::string_view label = version.substr(version.find_last_of("+.", torch) + 1);
  const bool ours =
      label.starts_with("cu") || label.starts_with("cpu") || label.starts_with("rocm");
  return std::string(ours ? label : "");
}

}  // namespace kiln::package
