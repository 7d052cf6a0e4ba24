#include <cstdio>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "cli/launcher.h"
#include "cli/subcommand.h"
#include "project/recipe/tools/tools.h"

namespace {

int Report(int status, std::string_view message, std::string_view hint) {
  kiln::log::SetStatus("");
  kiln::log::Fail(message, hint);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    // Before the handlers: a signal must end a shim as it would a compiler.
    if (const auto status = kiln::cli::RunIfLauncher(argc, argv)) return *status;
    if (const auto status = kiln::project::recipe::RunIfRecipeTool(argc, argv)) return *status;
    kiln::InstallInterruptHandlers();
    const int status = kiln::cli::Dispatch(kiln::cli::AllCommands(), argc, argv);
    if (std::fflush(stdout) != 0) kiln::ThrowSystemError("cannot write the result to stdout");
    return status;
  } catch (const kiln::Interrupted&) {
    const bool late = kiln::TimeLimitHasPassed();  // 124 is also the status of timeout(1).
    return Report(late ? 124 : 130, late ? "stopped at the time limit" : "interrupted",
                  "finished steps are kept; run the command again to go on");
  } catch (const kiln::InputError& error) {
    return Report(2, error.what(), error.hint());
  } catch (const kiln::Error& error) {
    return Report(1, error.what(), error.hint());
  } catch (const std::exception& error) {
    return Report(1, error.what(), "");
  }
}
