#include "source/index.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "source/python_script.h"

namespace kiln::source {
namespace {

Downloaded RunFetchScript(const IndexAccess& access, nlohmann::json request,
                          const fs::path& folder) {
  request.update({{"offline", access.offline}, {"folder", folder.string()}});
  Command command =
      ScriptCommand(access.python, folder / "scripts", "source/data/fetch_sdist.py", request);
  command.env = access.env;
  const ProcessResult result = RunProcess(command);
  if (!result.ok()) throw Error(std::string(Trim(result.err)));
  const nlohmann::json reply = nlohmann::json::parse(result.out);
  for (const std::string& warning : reply.at("warnings").get<Strings>()) log::Warn(warning);
  return {folder / reply.at("file").get<std::string>(), reply.at("remote").get<bool>()};
}

}  // namespace

Downloaded FetchSdist(const IndexAccess& access, const std::string& requirement,
                      const fs::path& folder) {
  return RunFetchScript(access, {{"requirement", requirement}}, folder);
}

Downloaded FetchUrl(const IndexAccess& access, const std::string& url, const fs::path& folder) {
  return RunFetchScript(access, {{"url", url}}, folder);
}

Downloaded FetchProjectFile(const IndexAccess& access, const std::string& project,
                            const std::string& file, const fs::path& folder) {
  return RunFetchScript(access, {{"project", project}, {"file", file}}, folder);
}

}  // namespace kiln::source
