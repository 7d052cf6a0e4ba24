#include "compile/on_demand/supply.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <optional>

#include "base/error.h"
#include "cli/session.h"
#include "cli/warm.h"
#include "toolchain/arch.h"

namespace kiln::cli {
namespace {

struct SupplyFlags {
  std::string gpus;
  std::string kernel;
};

// A socket cannot be opened by name.
std::string ReadStandardInput() {
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  for (ssize_t size = 0; (size = read(STDIN_FILENO, chunk.data(), chunk.size())) != 0;) {
    if (size < 0 && errno != EINTR) ThrowSystemError("cannot read the kernel's text");
    if (size > 0) bytes.append(chunk.data(), size);
  }
  return bytes;
}

void SendReply(std::string_view text, std::string_view fatbin) {
  const std::uint64_t sizes[] = {text.size(), fatbin.size()};
  std::string reply = "KILNCODE";
  reply.append(reinterpret_cast<const char*>(sizes), sizeof sizes).append(text).append(fatbin);
  WriteAll(STDOUT_FILENO, reply);  // Whoever asked may be gone.
}

int RunSupply(const SupplyFlags& flags) {
  const auto refuse = [](std::string_view message, std::string_view hint) {
    SendReply(fmt::format("torchkiln: {}{}{}", message, hint.empty() ? "" : "\nhint: ", hint), "");
    return 1;
  };
  try {
    const std::string bytes = ReadStandardInput();
    const std::vector<kernels::Unit> units =
        kernels::ReadUnits(bytes, "the library of " + kernels::ShortKernelName(flags.kernel));
    if (units.size() != 1)
      throw InputError("`torchkiln supply` is for the run-time library", "use `torchkiln warm`");
    std::vector<int> gpus;
    for (const toolchain::CudaArch& arch : toolchain::ParseCudaArchs(flags.gpus, "GPUS"))
      gpus.push_back(arch.number);
    Environment env = CurrentEnvironment();
    Session session({}, env);
    session.Finish();  // The terminal is another program's: no live line there.
    const compile::KernelModule module =
        compile::SupplyKernel(session.engine(), units[0], flags.kernel, gpus, env);
    SendReply("\n" + Join(module.kernels, "\n") + "\n", module.fatbin);
    return 0;
  } catch (const Error& error) {
    return refuse(error.what(), error.hint());
  } catch (const std::exception& error) {
    return refuse(fmt::format("the kernel {} was not compiled: {}",
                              kernels::ShortKernelName(flags.kernel), error.what()),
                  "");
  }
}

}  // namespace

Subcommand SupplyCommand() {
  const auto flags = std::make_shared<SupplyFlags>();
  return {.name = "supply",
          .summary = "Give a running process the code of an on-demand kernel",
          .options = {{"GPUS", "", "Its compute capabilities", &flags->gpus, true},
                      {"KERNEL", "", "The mangled name", &flags->kernel, true}},
          .run = [flags] { return RunSupply(*flags); },
          .hidden = true};
}

}  // namespace kiln::cli
