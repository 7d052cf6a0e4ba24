#include "audit/repair/repair.h"

#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "cli/audit.h"
#include "cli/options.h"

namespace kiln::cli {
namespace {

struct RepairFlags : AuditFlags {
  std::string path;
  std::string output = "dist";
  audit::RepairOptions repair;
};

int RunRepair(RepairFlags flags) {
  store::Store store(store::DefaultRoot(CurrentEnvironment()));
  flags.repair.output = Absolute(flags.output);
  const audit::RepairResult result = audit::Repair(flags.path, flags.repair, flags.Resolve(store));
  if (flags.json) {
    nlohmann::json json = ReportJson(result.report);
    json["outputs"] = Strings{result.output};
    json["changes"] = result.changes;
    PrintJson(json);
  } else {
    for (const std::string& change : result.changes) fmt::print("{}\n", audit::Printable(change));
    fmt::print("wrote {}\n\n", result.output.string());
    PrintReport(result.report);
  }
  const int status = ExitStatus(result.report.findings);
  if (status != 0) {
    log::Fail("the copy still has errors that no patch can mend",
              "their hints say what can; most need a rebuild: `torchkiln build SOURCE`");
  }
  return status;
}

}  // namespace

Subcommand RepairCommand() {
  const auto flags = std::make_shared<RepairFlags>();
  Subcommand command{
      .name = "repair",
      .summary = "Write a copy with what can be mended without a rebuild, and audit it",
      .example = "torchkiln repair my_ops-1.0-cp311-cp311-linux_x86_64.whl -o wheelhouse",
      .options = {{"PATH", "", "A wheel, a library or a variant's folder", &flags->path, true},
                  {"-o,--output", "DIR", "Where the copy goes (default: ./dist)", &flags->output},
                  {"--exclude", "LIBRARY", "Do not bundle this one, such as libmpi.so.40",
                   &flags->repair.excluded},
                  {"--strip-runpath", "", "Do not point a wheel at Torch's and NVIDIA's folders",
                   &flags->repair.strip_runpath}},
      .run = [flags] { return RunRepair(*flags); }};
  flags->AddTo(command.options);
  flags->AddPolicyTo(command.options);
  return command;
}

}  // namespace kiln::cli
