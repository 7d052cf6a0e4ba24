#include "audit/doctor/doctor.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/audit.h"
#include "cli/options.h"

namespace kiln::cli {
namespace {

struct DoctorFlags : AuditFlags {
  std::string module;
};

void PrintDiagnosis(const audit::Diagnosis& diagnosis) {
  std::size_t width = 0;
  for (const auto& [name, text] : diagnosis.components) width = std::max(width, name.size());
  for (const auto& [name, text] : diagnosis.components) {
    fmt::print("{}\n", audit::Printable(fmt::format("{:<{}}  {}", name, width, text)));
  }
  PrintFindings(diagnosis.findings);
}

int RunDoctor(const DoctorFlags& flags) {
  store::Store store(store::DefaultRoot(CurrentEnvironment()));
  audit::AuditOptions options = flags.Resolve(store);
  // Asking again throws the reason why there is none.
  if (!options.python) options.python = toolchain::FindPython(store, flags.python, options.env);
  const audit::Diagnosis diagnosis = flags.module.empty()
                                         ? audit::DiagnoseMachine(store, options)
                                         : audit::DiagnoseModule(flags.module, options);
  if (flags.json) {
    nlohmann::json json = {{"findings", FindingsJson(diagnosis.findings)}};
    for (const auto& [name, text] : diagnosis.components) json["components"][name] = text;
    PrintJson(json);
  } else {
    PrintDiagnosis(diagnosis);
  }
  return ExitStatus(diagnosis.findings);
}

}  // namespace

Subcommand DoctorCommand() {
  const auto flags = std::make_shared<DoctorFlags>();
  Subcommand command{
      .name = "doctor",
      .summary = "Check Python, Torch and the toolchains, or explain why a module does not import",
      .example = "torchkiln doctor flash_attn",
      .options = {{"MODULE", "", "A module to import", &flags->module}},
      .run = [flags] { return RunDoctor(*flags); }};
  flags->AddTo(command.options);
  return command;
}

}  // namespace kiln::cli
