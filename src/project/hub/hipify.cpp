// A record of the table "hipify-1" lists the files that hipify changed: each path, then its new
// content, all joined by NUL.
#include "project/hub/hipify.h"

#include <algorithm>

#include "base/embedded.h"
#include "base/process.h"

namespace kiln::project::hub {
namespace {

constexpr store::Table kHipifyTable{"hipify-1"};

// Libraries such as GLM test CUDA's macros themselves, and break when those are renamed.
bool IsLeftAlone(const fs::path& file, const Strings& excluded) {
  const Strings vendored = {"3rdparty",    "extern",     "external", "third-party",
                            "third_party", "thirdparty", "vendor"};
  return std::ranges::any_of(file,
                             [&](const fs::path& part) {
                               return std::ranges::count(vendored, part.native()) > 0;
                             }) ||
         std::ranges::any_of(excluded, [&](const fs::path& path) {
           return IsWithin(file, path.lexically_normal());
         });
}

}  // namespace

void Hipify(const Context& context, const Plan& plan) {
  const fs::path copy = plan.HipDir();
  const toolchain::Torch& torch = plan.target.python.RequireTorch();
  const std::string script(Embedded("project/hub/data/hipify.py"));
  Command command{.argv = {plan.target.python.executable, "-I", "-B", "-c", script, torch.root},
                  .cwd = copy};
  const auto tell = [&](char role, const fs::path& path) {
    command.input += role + path.native() + '\0';
  };
  for (const fs::path& file : plan.project.native_files) {
    WriteFile(copy / file, ReadFile(plan.project.root / file));
    if (!IsLeftAlone(file, context.options.hub.hipify_exclude)) tell('C', file);
  }
  for (const Unit& unit : plan.units.units) {
    if (unit.source.extension() == ".cu") tell('S', unit.source);
    for (const std::string& folder : unit.includes) tell('I', folder);
  }
  tell('I', "csrc");

  const Digest key = Hasher()
                         .Add(script)
                         .Add(torch.full_version)
                         .Add(plan.project.digest)
                         .Add(command.input)
                         .Finish();
  std::optional<std::string> changes = context.store.GetRecord(kHipifyTable, key);
  if (!changes) {
    changes = RunChecked(command);
    context.store.PutRecord(kHipifyTable, key, *changes);
  }
  const Strings fields = Split(*changes, '\0');
  for (std::size_t i = 0; i + 1 < fields.size(); i += 2) WriteFile(copy / fields[i], fields[i + 1]);
}

}  // namespace kiln::project::hub
