#include "cli/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "cli/launcher.h"
#include "cli/options.h"
#include "project/python/command.h"

namespace kiln::cli {
namespace {

struct RunFlags {
  CompileFlags common;
  bool json = false;
  Strings command;
  Strings after_dashes;
};

void PrintRunTotals(int status, const engine::Totals& totals) {
  const nlohmann::json json = {
      {"status", status},
      {"steps", {{"run", totals.run}, {"cached", totals.cached}, {"fallback", totals.fallback}}},
      {"peak_memory_bytes", totals.peak_memory_bytes}};
  fmt::print("{}\n", json.dump());  // On one line, since it follows the command's own output.
}

int RunUserCommand(RunFlags& flags) {
  Strings argv = flags.command;
  argv.insert(argv.end(), flags.after_dashes.begin(), flags.after_dashes.end());
  if (argv.empty()) {
    throw InputError("`torchkiln run` needs a command",
                     "put it after two dashes: torchkiln run -- pip install .");
  }
  flags.common.Resolve(Settings());
  const project::BuildOptions options{.toolchain = flags.common.toolchain,
                                      .env = flags.common.overrides,
                                      .compile = flags.common.compile()};
  Session session(flags.common.session, flags.common.env);
  log::ShareTerminal();
  flags.common.session.jobs = std::min(session.engine().jobs(), kMaxJobs);
  compile::Compiler compiler(session.engine(), options.compile);
  const auto [process, elsewhere] = project::python::RunWithShims(
      {options, flags.common.env, session.store(), session.engine(), compiler}, argv,
      FlagsForLaunchers(flags.common));

  const std::string summary = session.Finish(elsewhere);
  const engine::Totals totals = session.totals();
  if (flags.json) PrintRunTotals(process.status, totals);
  if (totals.run + totals.cached > 0) log::Info(fmt::format("ran {} {}", argv[0], summary));
  return process.status;
}

}  // namespace

Subcommand RunCommand() {
  const auto flags = std::make_shared<RunFlags>();
  std::vector<Option> options = {
      {"COMMAND", "", "The command and its arguments, after --", &flags->command},
      {"--json", "", "After the command's output, print one line of JSON", &flags->json}};
  flags->common.AddTo(options);
  return {
      .name = "run",
      .summary = "Run any command, such as pip or cmake, with its compiles going through torchkiln",
      .example = "torchkiln run --arch 9.0 -- pip install --no-build-isolation torch-scatter",
      .options = std::move(options),
      .run = [flags] { return RunUserCommand(*flags); },
      .after_dashes = &flags->after_dashes};
}

}  // namespace kiln::cli
