#include "source/choose.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "source/python_script.h"

namespace kiln::source {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WantedSource, text, name, extras, needs, from_source, labelled)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PackageQuery, sources, files, texts, folder, output,
                                   keep_installed, no_dependencies, unfit, built)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChosenPackage, name, version, kind, place, origin, reason,
                                   from_index, has_sdist, is_root, source, config_settings, needs,
                                   build_needs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PackageChoice, packages, variables, warnings, provisional)

PackageChoice ChoosePackages(const IndexAccess& access, const PackageQuery& query) {
  nlohmann::json request = query;
  request["offline"] = access.offline;
  Command command = ScriptCommand(access.python, fs::path(query.folder) / "scripts",
                                  "source/data/choose_packages.py", request);
  command.env = access.env;
  (*command.env)["TORCHKILN_PIP_FOLDER"] = query.pip_folder;
  const ProcessResult result = RunProcess(command);
  if (!result.ok()) throw InputError(std::string(Trim(result.err)));
  return nlohmann::json::parse(result.out).get<PackageChoice>();
}

}  // namespace kiln::source
