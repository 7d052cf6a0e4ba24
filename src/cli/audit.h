#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "audit/audit.h"
#include "audit/check.h"
#include "cli/subcommand.h"
#include "store/store.h"

namespace kiln::cli {

Subcommand AuditCommand();
Subcommand RepairCommand();
Subcommand DoctorCommand();

// The options that those three share.
struct AuditFlags {
  std::string python;
  std::string backend;
  std::string archs;
  Strings assignments;  // --env
  audit::AbiPolicy policy{"", "", "", ""};
  bool json = false;
  bool verbose = false;

  void AddTo(std::vector<Option>& options);
  void AddPolicyTo(std::vector<Option>& options);
  // Throws InputError. Without --python, a machine that has no Python is no error.
  audit::AuditOptions Resolve(store::Store& store) const;
};

nlohmann::json FindingsJson(const audit::Findings& findings);
nlohmann::json ReportJson(const audit::Report& report);
// Ends with a line that counts them. Many notes, or many of one kind, are shown only under -v.
void PrintFindings(const audit::Findings& findings);
void PrintReport(const audit::Report& report);
int ExitStatus(const audit::Findings& findings);

}  // namespace kiln::cli
