#include "cli/commands.h"

#include "cli/audit.h"
#include "cli/environment.h"
#include "cli/subcommand.h"
#include "cli/warm.h"

namespace kiln::cli {

std::vector<Subcommand> AllCommands() {
  std::vector<Subcommand> commands;
  commands.push_back(BuildCommand());
  commands.push_back(RebuildCommand());
  commands.push_back(PlanCommand());
  commands.push_back(RunCommand());
  commands.push_back(WarmCommand());
  commands.push_back(AuditCommand());
  commands.push_back(RepairCommand());
  commands.push_back(DoctorCommand());
  commands.push_back(IndexCommand());
  commands.push_back(UploadCommand());
  commands.push_back(CacheCommand());
  commands.push_back(InitCommand());
  commands.push_back(CompletionCommand());
  commands.push_back(WorkerCommand());
  commands.push_back(SupplyCommand());
  return commands;
}

}  // namespace kiln::cli
